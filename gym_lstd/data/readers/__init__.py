"""Readers of logged data: tables, .npz files, Minari datasets and Stable-Baselines3 buffers."""
