/** The approximate cost of each operation, in units of one host search. */
export const STEP_COSTS = {
  tableLookup: 1 / 64,
  providerVisit: 1 / 8,
  hostSearch: 1,
  selector: 2,
  queueVisit: 2,
  placement: 10,
  grant: 25,
} as const;

/** Bounds a search by counting its work, so that the result does not depend on the machine's speed. */
export class StepBudget {
  stepCount = 0;
  readonly #maxSteps: number;
  readonly #isCancelled: (() => boolean) | undefined;
  #parent: StepBudget | undefined;

  /** The budget also counts as exhausted while `isCancelled` returns true. */
  constructor(maxSteps: number, isCancelled?: () => boolean) {
    this.#maxSteps = maxSteps;
    this.#isCancelled = isCancelled;
  }

  get remainingSteps(): number {
    return this.#maxSteps - this.stepCount;
  }

  get isExhausted(): boolean {
    return this.stepCount > this.#maxSteps || this.#isCancelled?.() === true || this.#parent?.isExhausted === true;
  }

  spend(steps: number): void {
    this.stepCount += steps;
    this.#parent?.spend(steps);
  }

  /** A budget of `maxSteps` that is also charged to this one, and exhausted with it. */
  createChild(maxSteps: number): StepBudget {
    const child = new StepBudget(maxSteps);
    child.#parent = this;
    return child;
  }

  /** A child with `fraction` of the remaining steps. */
  slice(fraction: number): StepBudget {
    return this.createChild(this.remainingSteps * fraction);
  }
}
