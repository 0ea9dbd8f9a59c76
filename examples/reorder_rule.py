"""Is a new reorder rule better than the one that the stores use now?"""

from pathlib import Path

import gym_lstd


def new_rule(stock):
    return max(6 - stock, 0)


if __name__ == "__main__":
    log = gym_lstd.read_log(Path(__file__).with_name("orders.csv"))
    print(log, gym_lstd.evaluate(new_rule, log, seed=0), sep="\n")
