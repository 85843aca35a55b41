"""All that concerns other hosts: the epoch, the lease, taking over, relaying text and catching up."""
