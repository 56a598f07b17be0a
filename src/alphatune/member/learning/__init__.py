"""The network, local training and scoring. This and `member.data` are all that needs PyTorch."""
