"""Causal language models with PEFT adapters: the frozen base, the network around it, and its gradients."""
