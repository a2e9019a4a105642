"""Users' images for the embedded node. Each is unpacked once on the host, and all clusters share it."""
