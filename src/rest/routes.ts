import type { Action } from '../service/access.ts';
import type { Handler } from './call.ts';
import * as allocations from './routes/allocations.ts';
import { listCandidates } from './routes/candidates.ts';
import * as inventories from './routes/inventories.ts';
import * as memberships from './routes/memberships.ts';
import * as providers from './routes/providers.ts';
import { reshapeProviders } from './routes/reshaper.ts';
import * as classes from './routes/resource-classes.ts';
import * as traits from './routes/traits.ts';
import * as usages from './routes/usages.ts';
import type { Feature } from './versions.ts';

export interface Route {
  readonly handler: Handler;
  readonly action: Action;
  /** Placement's name for the right, which a 403 quotes. */
  readonly rule: string;
  /** Before this feature's version, the route answers 404, or `statusBefore` if that is set. */
  readonly since?: Feature;
  readonly statusBefore?: 405;
  /** From this version on, a PUT takes no body. */
  readonly bodilessSince?: Feature;
  /** The query key that names the project, on routes where project scope suffices. */
  readonly projectKey?: string;
}

export type Methods = Readonly<Partial<Record<string, Route>>>;

type Options = Omit<Route, 'handler' | 'action' | 'rule'>;

/** Returns a factory for routes whose policy rules begin with `prefix`. */
function createRouteFactory(
  prefix: string,
  shared: Options = {},
): (handler: Handler, action: Action, verb: string, own?: Options) => Route {
  return (handler, action, verb, own) => ({ handler, action, rule: `placement:${prefix}${verb}`, ...shared, ...own });
}

const READ = 'providers:read';
const WRITE = 'providers:write';
const provider = createRouteFactory('resource_providers:');
const inventory = createRouteFactory('resource_providers:inventories:');
const aggregate = createRouteFactory('resource_providers:aggregates:', { since: 'aggregates' });
const providerTrait = createRouteFactory('resource_providers:traits:', { since: 'traits' });
const resourceClass = createRouteFactory('resource_classes:', { since: 'resourceClasses' });
const trait = createRouteFactory('traits:', { since: 'traits' });
const allocation = createRouteFactory('allocations:');
const other = createRouteFactory('');

export const ROUTES: Readonly<Record<string, Methods>> = {
  '/resource_providers': {
    GET: provider(providers.listProviders, READ, 'list'),
    POST: provider(providers.postProvider, WRITE, 'create'),
  },
  '/resource_providers/:uuid': {
    GET: provider(providers.getProvider, READ, 'show'),
    DELETE: provider(providers.removeProvider, WRITE, 'delete'),
    PUT: provider(providers.putProvider, WRITE, 'update'),
  },
  '/resource_providers/:uuid/inventories': {
    GET: inventory(inventories.listInventories, READ, 'list'),
    POST: inventory(inventories.createInventory, WRITE, 'create'),
    PUT: inventory(inventories.replaceInventories, WRITE, 'update'),
    DELETE: inventory(inventories.removeInventories, WRITE, 'delete', {
      since: 'deleteAllInventories',
      statusBefore: 405,
    }),
  },
  '/resource_providers/:uuid/inventories/:name': {
    GET: inventory(inventories.getInventory, READ, 'show'),
    PUT: inventory(inventories.updateInventory, WRITE, 'update'),
    DELETE: inventory(inventories.removeInventory, WRITE, 'delete'),
  },
  '/resource_providers/:uuid/aggregates': {
    GET: aggregate(memberships.listAggregates, READ, 'list'),
    PUT: aggregate(memberships.replaceAggregates, WRITE, 'update'),
  },
  '/resource_providers/:uuid/traits': {
    GET: providerTrait(memberships.listTraits, READ, 'list'),
    PUT: providerTrait(memberships.replaceTraits, WRITE, 'update'),
    DELETE: providerTrait(memberships.removeTraits, WRITE, 'delete'),
  },
  '/resource_providers/:uuid/usages': { GET: provider(usages.getProviderUsages, READ, 'usages') },
  '/resource_providers/:uuid/allocations': {
    GET: provider(allocations.listProviderAllocations, 'consumers:read', 'allocations:list'),
  },
  '/resource_classes': {
    GET: resourceClass(classes.listClasses, READ, 'list'),
    POST: resourceClass(classes.createClass, WRITE, 'create'),
  },
  '/resource_classes/:name': {
    GET: resourceClass(classes.getClass, READ, 'show'),
    PUT: resourceClass(classes.putClass, WRITE, 'update', { bodilessSince: 'putCreatesClass' }),
    DELETE: resourceClass(classes.deleteClass, WRITE, 'delete'),
  },
  '/traits': { GET: trait(traits.listTraits, READ, 'list') },
  '/traits/:name': {
    GET: trait(traits.getTrait, READ, 'show'),
    PUT: trait(traits.putTrait, WRITE, 'update', { bodilessSince: 'traits' }),
    DELETE: trait(traits.deleteTrait, WRITE, 'delete'),
  },
  '/allocations': {
    POST: allocation(allocations.replaceManyAllocations, 'consumers:claim', 'manage', { since: 'claimForMany' }),
  },
  '/allocations/:uuid': {
    GET: allocation(allocations.listConsumerAllocations, 'consumers:read', 'list'),
    PUT: allocation(allocations.replaceAllocations, 'consumers:claim', 'update'),
    DELETE: allocation(allocations.deleteAllocations, 'consumers:release', 'delete'),
  },
  '/allocation_candidates': {
    GET: other(listCandidates, 'candidates:read', 'allocation_candidates:list', { since: 'candidates' }),
  },
  '/usages': {
    GET: other(usages.getProjectUsages, 'usage:read', 'usages', { since: 'projectUsage', projectKey: 'project_id' }),
  },
  '/reshaper': { POST: other(reshapeProviders, 'consumers:reshape', 'reshaper:reshape', { since: 'reshaper' }) },
};
