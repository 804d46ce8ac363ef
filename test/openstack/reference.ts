// Decides what the right reply to a Placement request is, by brute force on a model of the service's state.
import type { ModelProvider } from '../search/random.ts';
import { findChoices, getCapacity, getRoot, sumByProvider } from '../search/reference.ts';
import { type ApiRequest, type Endpoint, sortDeep } from './endpoint.ts';

export async function fetchProviders(endpoint: Endpoint): Promise<(ModelProvider & { generation: number })[]> {
  const rows = (await endpoint.sendOrThrow('GET', '/resource_providers')).resource_providers;
  const providers = await Promise.all(
    rows.map(async ({ uuid: id, generation }: any) => {
      const [{ inventories }, { usages }, { traits }, { aggregates }] = await Promise.all(
        ['inventories', 'usages', 'traits', 'aggregates'].map((part) =>
          endpoint.sendOrThrow('GET', `/resource_providers/${id}/${part}`),
        ),
      );
      return { id, generation, inventories: toModelInventories(inventories), used: usages, traits, aggregates };
    }),
  );
  for (const [index, row] of rows.entries()) {
    providers[index].parent = providers.find(({ id }) => id === row.parent_provider_uuid);
  }
  return providers;
}

function toModelInventories(inventories: Record<string, any>) {
  const entries = Object.entries(inventories).map(([resourceClass, inventory]) => {
    const {
      total,
      reserved = 0,
      min_unit = 1,
      max_unit = 2 ** 31 - 1,
      step_size = 1,
      allocation_ratio = 1,
    } = inventory;
    const units = { minUnit: min_unit, maxUnit: max_unit, stepSize: step_size };
    return [resourceClass, { total, reserved, allocationRatio: allocation_ratio, ...units }];
  });
  return Object.fromEntries(entries);
}

/** Parses `A`, `!A` or `in:A,B`, which are the forms that the random requests have. */
function parseFilter(value: string | null) {
  if (!value) return {};
  return value.startsWith('!') ? { forbidden: [value.slice(1)] } : { anyOf: [value.replace('in:', '').split(',')] };
}

function parseCandidateQuery(query: URLSearchParams) {
  const suffixes = [...query.keys()].filter((key) => key.startsWith('resources')).map((key) => key.slice(9));
  const groups = suffixes.map((name) => ({
    name,
    count: 1,
    resources: Array.from(query.get(`resources${name}`)!.matchAll(/(\w+):(\d+)/g), ([, resourceClass, amount]) => ({
      resourceClass,
      amount: Number(amount),
    })),
    traits: parseFilter(query.get(`required${name}`)),
    aggregates: parseFilter(query.get(`member_of${name}`)),
    inTree: query.get(`in_tree${name}`),
    capabilities: [],
  }));
  return {
    groups,
    groupPolicy: query.get('group_policy')?.toUpperCase(),
    isolate: [],
    sameSubtree: query.getAll('same_subtree').map((names) => names.split(',')),
    rootTraits: parseFilter(query.get('root_required')),
    rootCapabilities: [],
  };
}

/** The distinct allocation requests of a reply, as sorted text in the form of microversion 1.12 and later. */
export function normalizeCandidates(allocationRequests: any[]): string[] {
  const texts = allocationRequests.map(({ allocations, mappings }) =>
    JSON.stringify(sortDeep({ allocations: keyByProvider(allocations), mappings })),
  );
  return [...new Set(texts)].sort();
}

function keyByProvider(allocations: any): Record<string, { resources: Record<string, number> }> {
  if (!Array.isArray(allocations)) return allocations;
  return Object.fromEntries(
    allocations.map(({ resource_provider, resources }) => [resource_provider.uuid, { resources }]),
  );
}

export function computeCandidates(providers: ModelProvider[], { path, minor = 39 }: ApiRequest): string[] {
  const request = parseCandidateQuery(new URLSearchParams(path.split('?')[1]));
  if (request.groups.some(({ inTree }) => inTree && !providers.some(({ id }) => id === inTree))) return [];
  const choices = providers.filter(({ parent }) => !parent).flatMap((root) => findChoices(root, providers, request));
  const allocationRequests = choices.flatMap((choice) => {
    const totals = sumByProvider(choice);
    // Before 1.29, a candidate has at most one provider of each tree.
    if (minor < 29 && new Set(totals.keys().map(getRoot)).size < totals.size) return [];
    const partsByGroup = Map.groupBy(choice, ({ group }) => group.name);
    const mappings = partsByGroup
      .entries()
      .map(([name, parts]) => [name, [...new Set(parts.map(({ provider }) => provider.id))]]);
    return {
      allocations: Object.fromEntries(totals.entries().map(([{ id }, resources]) => [id, { resources }])),
      mappings: minor >= 34 ? Object.fromEntries(mappings) : undefined,
    };
  });
  return normalizeCandidates(allocationRequests);
}

/**
 * For a claim or a reshape, a pattern for the error message of each rule that it breaks. If there is none, the write
 * must be accepted. `endpoint` must have the state from before the write.
 */
export async function findWriteFaults(
  endpoint: Endpoint,
  { path, body }: ApiRequest & { body: any },
): Promise<RegExp[]> {
  const providers = new Map((await fetchProviders(endpoint)).map((provider) => [provider.id, provider]));
  const classes = (await endpoint.sendOrThrow('GET', '/resource_classes')).resource_classes.map(
    ({ name }: any) => name,
  );
  const claims = path === '/reshaper' ? body.allocations : path === '/allocations' ? body : { [path.slice(13)]: body };
  const faults: RegExp[] = [];
  const checkRule = (isValid: unknown, pattern: string) => isValid || faults.push(new RegExp(pattern));
  const usedBefore = new Map(providers.entries().map(([id, { used }]) => [id, { ...used }]));

  for (const [id, reshaped] of Object.entries<any>(path === '/reshaper' ? body.inventories : {})) {
    const provider = providers.get(id);
    checkRule(provider, `${id} in inventories not found`);
    if (!provider) continue;
    checkRule(provider.generation === reshaped.resource_provider_generation, `generation conflict for provider ${id}`);
    provider.inventories = toModelInventories(reshaped.inventories);
    for (const [name, { total, reserved }] of Object.entries(provider.inventories)) {
      checkRule(classes.includes(name), `No such resource class ${name}`);
      checkRule(reserved <= total, 'reserved: must not exceed total');
    }
  }

  for (const [consumerId, claim] of Object.entries<any>(claims)) {
    const stored = await endpoint.sendOrThrow('GET', `/allocations/${consumerId}`);
    const { consumer_generation: generation = stored.consumer_generation ?? null } = claim;
    checkRule(generation === (stored.consumer_generation ?? null), 'consumer generation conflict');
    for (const [id, { resources }] of Object.entries(keyByProvider(stored.allocations))) {
      for (const [name, amount] of Object.entries(resources)) providers.get(id)!.used[name]! -= amount;
    }
    for (const [id, { resources }] of Object.entries(keyByProvider(claim.allocations))) {
      const provider = providers.get(id);
      checkRule(provider, `resource provider '${id}' that does not exist`);
      for (const [name, amount] of Object.entries(resources)) {
        checkRule(classes.includes(name), `No such resource class ${name}`);
        if (!provider) continue;
        provider.used[name] = (provider.used[name] ?? 0) + amount;
        const { minUnit = 1, maxUnit = Infinity, stepSize = 1 } = provider.inventories[name] ?? {};
        checkRule(
          amount >= minUnit && amount <= maxUnit && amount % stepSize === 0,
          `'${name}'.*'${id}'.*violate inventory`,
        );
      }
    }
  }

  for (const [id, provider] of providers) {
    for (const [name, used] of Object.entries(provider.used)) {
      checkRule(used === 0 || provider.inventories[name], `${name}.* on resource provider '${id}' (invalid|in use)`);
      const hasGrown = used > (usedBefore.get(id)![name] ?? 0);
      checkRule(!hasGrown || used <= getCapacity(provider, name), `'${name}'.*'${id}'.*exceed the capacity`);
    }
  }
  return faults;
}
