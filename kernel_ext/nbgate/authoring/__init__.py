"""Making runbooks: from a template, from a notebook that someone already has, or as a copy to run."""
