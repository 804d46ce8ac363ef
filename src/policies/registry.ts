import type { FilterChoice, PolicyRecord, WeigherChoice } from '../domain/policy.ts';
import { RuleCatalog } from './catalog.ts';
import { BUILT_IN_FILTERS } from './filters.ts';
import type { RulePlugin } from './plugin-api.ts';
import { PluginGuard } from './plugin-guard.ts';
import type { Filter, Rule, Weigher } from './rules.ts';
import { BUILT_IN_WEIGHERS } from './weighers/built-in.ts';

/** Every rule that a policy can name on this server. */
export class Registry {
  readonly pluginGuard = new PluginGuard();
  readonly filters: RuleCatalog<Filter>;
  readonly weighers: RuleCatalog<Weigher>;
  readonly strategies: RuleCatalog<Rule>;

  constructor(plugins: readonly RulePlugin[], strategies: readonly Rule[]) {
    const filters = plugins.flatMap(({ filters = [] }) => filters.map((rule) => this.pluginGuard.adaptFilter(rule)));
    const weighers = plugins.flatMap(({ weighers = [] }) =>
      weighers.map((rule) => this.pluginGuard.adaptWeigher(rule)),
    );
    this.filters = new RuleCatalog('filter', [...BUILT_IN_FILTERS, ...filters]);
    this.weighers = new RuleCatalog('weigher', [...BUILT_IN_WEIGHERS, ...weighers]);
    this.strategies = new RuleCatalog('strategy', strategies);
  }

  /** Whether any of the policies, or `weighers`, names a plugin's filter or weigher. */
  namesPluginRule(
    clientPolicies: readonly PolicyRecord[],
    aggregatePolicies: readonly PolicyRecord[],
    weighers: readonly WeigherChoice[] = [],
  ): boolean {
    if (this.pluginGuard.isEmpty) return false;
    const isPluginRule = ({ name }: FilterChoice): boolean => this.pluginGuard.hasRuleNamed(name);
    return [...clientPolicies, ...aggregatePolicies, { filters: [], weighers }].some(
      (policy) => policy.filters.some(isPluginRule) || policy.weighers.some(isPluginRule),
    );
  }
}
