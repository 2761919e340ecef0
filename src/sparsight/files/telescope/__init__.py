"""Telescopes' files of visibilities. Each reader converts its own units and signs to `Visibilities`."""
