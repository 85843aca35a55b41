"""The actors that keep sessions, deliver their input and write the store."""
