"""A single-product inventory problem with lost sales: noisy rewards, many actions and no terminal state."""

from scipy.stats import poisson

from rlgui import MDP


def build_inventory(
    discount: float,
    mean_demand: float = 6,
    price: float = 40,
    unit_cost: float = 20,
    fixed_cost: float = 50,
    holding_cost: float = 2,
    capacity: int = 20,
) -> MDP:
    """The state is the stock, the action is the order quantity, and orders arrive before the demand."""

    def list_outcomes(stock: int, quantity: int) -> list[tuple[float, int, float]]:
        available, order_cost = stock + quantity, fixed_cost * (quantity > 0) + unit_cost * quantity
        probabilities = [*poisson.pmf(range(available), mean_demand), poisson.sf(available - 1, mean_demand)]
        return [
            (probability, available - sold, price * sold - order_cost - holding_cost * (available - sold))
            for sold, probability in enumerate(probabilities)
        ]

    table = {
        stock: {quantity: list_outcomes(stock, quantity) for quantity in range(capacity - stock + 1)}
        for stock in range(capacity + 1)
    }
    return MDP.from_dict(table, discount, name="inventory")
