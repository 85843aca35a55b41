"""Every interpreter that a test starts runs this first. Searching imports for garbage took a third of their time."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
