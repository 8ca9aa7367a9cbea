base: default
encoder: sentence-transformers/all-MiniLM-L6-v2
