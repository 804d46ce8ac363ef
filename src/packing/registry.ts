import type { RulePlugin } from '../policies/plugin-api.ts';
import { Registry } from '../policies/registry.ts';
import { IN_ORDER_STRATEGIES } from './strategies/in-order.ts';
import { optimize } from './strategies/optimize.ts';
import { subsetMatch } from './strategies/subset-match.ts';
import type { Strategy } from './strategy.ts';

/** The default export of a plugin module. */
export interface Plugin extends RulePlugin {
  readonly strategies?: readonly Strategy[];
}

export const BUILT_IN_STRATEGIES: readonly Strategy[] = [...IN_ORDER_STRATEGIES, subsetMatch, optimize];

/** The built-in rules and strategies, and those of `plugins`. */
export function createRegistry(plugins: readonly Plugin[] = []): Registry {
  return new Registry(plugins, [...BUILT_IN_STRATEGIES, ...plugins.flatMap(({ strategies = [] }) => strategies)]);
}

/** `Registry` is in a lower layer, so its type declares only the name and description of a strategy. */
export function getStrategy(registry: Registry, name: string): Strategy {
  return registry.strategies.get(name) as Strategy;
}
