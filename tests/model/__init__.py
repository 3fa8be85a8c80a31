"""A host in memory, on which the real deploy and the real takeover run one engine call at a time."""
