"""The GPUs, through the NVIDIA driver."""
