// An item with `maxRunSeconds` is ordered as if it had arrived later, by a delay that grows with its cost. Cheap items
// thus go first, and no item is passed by one that arrives after its delay has elapsed. The delay is computed once,
// so the order never needs sorting again. The constants are fitted: check a change with `npm run bench -- backfill`.

const MAX_DELAY_SECONDS = 3 * 24 * 3600;
/** The delay is also bounded by this many typical runs, so that a queue of short jobs has short delays. */
const MAX_DELAY_IN_RUNS = 6;
/** The weight of `maxRunSeconds` in the cost, which hedges against a wrong prediction. */
const LIMIT_EXPONENT = 0.2;
const SHARE_EXPONENT = 0.55;
/** The cost that gets half of the bound, as a fraction of the bound. */
const HALF_DELAY_COST = 1 / 240;
const STEEPNESS = 1.4;
/** An item as large as the fleet waits longest once it is first, so its delay is shorter by this fraction. */
const LARGE_ITEM_DISCOUNT = 0.25;

export interface OrderInputs {
  readonly maxRunSeconds: number;
  readonly predictedSeconds: number;
  /** See `RunTimePredictor.getTypicalRunSeconds`. */
  readonly typicalRunSeconds: number;
  /** The item's dominant share of the fleet, from 0 to 1. */
  readonly share: number;
}

export function computeOrderDelayMs({
  maxRunSeconds,
  predictedSeconds,
  typicalRunSeconds,
  share,
}: OrderInputs): number {
  const boundSeconds = Math.min(MAX_DELAY_SECONDS, MAX_DELAY_IN_RUNS * typicalRunSeconds);
  const cost = predictedSeconds ** (1 - LIMIT_EXPONENT) * maxRunSeconds ** LIMIT_EXPONENT * share ** SHARE_EXPONENT;
  const odds = (cost / (HALF_DELAY_COST * boundSeconds)) ** STEEPNESS;
  return Math.round((1000 * boundSeconds * (1 - LARGE_ITEM_DISCOUNT * share) * odds) / (1 + odds));
}
