"""Values as trees that can be stored, compared, masked and shown."""
