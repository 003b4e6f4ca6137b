"""Checks that a heavy tenant hurts neither a second tenant, called B, nor any process."""
