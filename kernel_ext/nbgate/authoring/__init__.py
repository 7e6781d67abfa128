"""Making runbooks: from a template, or from a notebook that someone already has."""
