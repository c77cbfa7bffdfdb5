resources:
  - deployment.yaml
  - service.yaml

# The ConfigMap's name has a hash of the file, so applying an edit replaces the pods.
configMapGenerator:
  - name: orders
    files: [orders.yaml]

images:
  - name: streamer
    newName: registry.example.com/streamer
    newTag: 0.1.0
