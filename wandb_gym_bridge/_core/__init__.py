"""What every other layer uses: the clip, settings, guards, patches and this process's state."""
