import { StepBudget } from '../packing/gang-search/step-budget.ts';

class BudgetExhausted extends Error {}

/** Bounds the work that granting does under the write lock. */
export class WorkBudget extends StepBudget {
  /**
   * Ends the current `run` if the budget is exhausted. Call it only directly after a result was stored:
   * then each run gets further than the last, whatever the limit.
   */
  checkpoint(): void {
    if (this.isExhausted) throw new BudgetExhausted();
  }

  /** Returns whether `work` ran to its end. */
  run(work: () => void): boolean {
    try {
      work();
      return true;
    } catch (error) {
      if (error instanceof BudgetExhausted) return false;
      throw error;
    }
  }
}
