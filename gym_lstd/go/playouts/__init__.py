"""Playouts: games finished at random, by a softmax over the features of each move.

`features` names the features, and `odds` holds each move's odds and draws from them. `tactics` finds the
features that depend on chains, `vetting` rules moves out, and `policy` plays. The weights are set in `mogo`,
or learned in `balancing`.
"""
