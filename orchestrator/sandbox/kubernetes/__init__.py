"""The engine that runs containers as the pods of a Kubernetes cluster."""
