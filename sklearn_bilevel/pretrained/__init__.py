"""The models that come with the package. See NOTICE for the terms of their images."""
