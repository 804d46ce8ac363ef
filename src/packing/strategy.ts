import type { Rule } from '../policies/rules.ts';
import type { Effort } from './effort.ts';
import type { Trial } from './trial.ts';

/**
 * Assigns the items of a batch to hosts by placing them on a trial. The placements when `plan` returns are its
 * proposal, which is checked again at commit.
 */
export interface Strategy extends Omit<Rule, 'options'> {
  /** The weigher that selects providers within a host, and hosts for `trial.best`. By default, those of the policies. */
  readonly weigher?: string;
  plan(trial: Trial, effort: Effort): void;
}

/** Provides type inference for a strategy written in JavaScript. */
export function defineStrategy(strategy: Strategy): Strategy {
  return strategy;
}
