"""Records and their files: manifests, results, pairs, datasets and generated towns."""
