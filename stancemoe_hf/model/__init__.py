"""All that is copied into a saved model. It imports only torch, transformers and itself."""
