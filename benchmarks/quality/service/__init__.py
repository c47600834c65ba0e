"""Mute and Guarded in a photo service, scored with none of the audit's or the towers' code."""
