"""Containers and their images, on Docker engines or in a Kubernetes cluster."""
