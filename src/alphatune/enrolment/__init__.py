"""Who the parties to a consortium are: their keys, certificates, kits and the roster."""
