import { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import type { ApiRequest, Endpoint } from './endpoint.ts';

const PROVIDERS = [0, 1, 2, 3, 4, 5].map((index) => getProviderId(`provider${index}`));
const AGGREGATES = ['A', 'B'].map(getProviderId);
const CLASSES = ['VCPU', 'DISK_GB', 'CUSTOM_GOLD'];
const TRAITS = ['HW_CPU_X86_AVX', 'CUSTOM_FAST'];
export const SHARING = 'MISC_SHARES_VIA_AGGREGATE';
const INVALID_VALUES = [null, -1, 1.5, true, 'junk', [], {}];

/** Requests over few providers and consumers, so that they often conflict. Generations are looked up at `peer`. */
export class RandomRequests {
  readonly #random: SeededRandom;
  readonly #consumers: string[];
  readonly #existingConsumers = new Set<string>();
  #minor = 39;
  readonly #peer: Endpoint;

  constructor(seed: number, peer: Endpoint) {
    this.#peer = peer;
    this.#random = new SeededRandom(seed);
    this.#consumers = [0, 1, 2, 3].map((index) => getProviderId(`consumer${seed}.${index}`));
  }

  /** A small fleet to start from. */
  *generateSetup(): Generator<ApiRequest> {
    const random = this.#random;
    yield { method: 'PUT', path: '/resource_classes/CUSTOM_GOLD' };
    yield { method: 'PUT', path: '/traits/CUSTOM_FAST' };
    for (const [index, uuid] of PROVIDERS.slice(0, -1).entries()) {
      const parent = index > 0 && random.nextBoolean(40) ? PROVIDERS[random.nextInt(0, index - 1)] : null;
      const path = `/resource_providers/${uuid}`;
      const inventories = Object.fromEntries(
        random.pickSubset(CLASSES, 75).map((name) => [name, { total: random.nextInt(4, 12) }]),
      );
      const traits = [...random.pickSubset(TRAITS, 50), ...random.pickSubset([SHARING], 8)];
      yield {
        method: 'POST',
        path: '/resource_providers',
        body: { uuid, name: `p${index}`, parent_provider_uuid: parent },
      };
      yield { method: 'PUT', path: `${path}/inventories`, body: { inventories, resource_provider_generation: 0 } };
      yield { method: 'PUT', path: `${path}/traits`, body: { traits, resource_provider_generation: 1 } };
      yield { method: 'PUT', path: `${path}/aggregates`, minor: 1, body: random.pickSubset(AGGREGATES, 50) };
    }
  }

  /** A documented difference: in Berth, a consumer that reuses a released id continues from that id's generation. */
  async replaceReleasedConsumers(): Promise<void> {
    for (const [index, id] of this.#consumers.entries()) {
      const { consumer_generation } = await this.#peer.sendOrThrow('GET', `/allocations/${id}`);
      if (consumer_generation !== undefined) this.#existingConsumers.add(id);
      else if (this.#existingConsumers.has(id)) this.#consumers[index] = getProviderId(id);
    }
  }

  async generateRequest(): Promise<ApiRequest> {
    const random = this.#random;
    this.#minor = random.nextBoolean(65) ? random.nextInt(0, 39) : random.nextInt(34, 39);
    const [method, path, body] = await random.pick(this.#listGenerators())();
    const token = random.nextBoolean(2) ? 'stranger' : 'admin';
    return {
      method,
      path,
      minor: this.#minor,
      token,
      body: body && random.nextBoolean(8) ? this.#corruptBody(body) : body,
    };
  }

  #listGenerators(): (() => Promise<any[]> | any[])[] {
    const random = this.#random;
    const id = random.pick(PROVIDERS);
    const provider = `/resource_providers/${id}`;
    const consumer = random.pick(this.#consumers);
    const part = random.pick(['', '/inventories', '/usages', '/aggregates', '/traits', '/allocations']);
    const [resourceClass, trait] = [
      this.#pickRarely('CUSTOM_NONE', random.pick(CLASSES)),
      random.pick([...TRAITS, 'CUSTOM_X']),
    ];
    const nameFields = {
      name: `p${random.nextInt(0, 9)}`,
      ...this.#includeSince(14, random.nextBoolean(50) && { parent_provider_uuid: random.pick([null, ...PROVIDERS]) }),
    };
    const addGeneration = async (body: object) => ({
      ...body,
      resource_provider_generation: await this.#fetchGeneration(id),
    });
    const generateClaims = async (ids: string[]) => {
      const bodies: Record<string, unknown> = {};
      for (const consumerId of ids) bodies[consumerId] = await this.#generateClaim(consumerId);
      return bodies;
    };
    const repeatGenerator = (count: number, choice: () => Promise<any[]> | any[]) => Array(count).fill(choice);
    return [
      ...repeatGenerator(5, () => ['GET', provider + part]),
      ...repeatGenerator(8, () => ['GET', `/allocation_candidates?${this.#generateCandidateQuery()}`]),
      ...repeatGenerator(3, () => ['GET', `/resource_providers?${this.#generateProviderQuery()}`]),
      ...repeatGenerator(6, async () => ['PUT', `/allocations/${consumer}`, await this.#generateClaim(consumer)]),
      ...repeatGenerator(2, () => ['GET', `/allocations/${consumer}`]),
      ...repeatGenerator(2, () => ['POST', '/resource_providers', { ...nameFields, uuid: id }]),
      () => [
        'GET',
        `/usages?project_id=one${random.pick(['', '&user_id=ann', '&consumer_type=all', '&consumer_type=unknown', '&consumer_type=INSTANCE'])}`,
      ],
      () => [
        'GET',
        random.pick([
          '/',
          '/traits?name=startswith:CUSTOM',
          '/traits?associated=true',
          `/traits?name=in:${TRAITS}`,
          '/nowhere',
        ]),
      ],
      () => ['PUT', provider, nameFields],
      () => ['DELETE', provider + part],
      () => ['DELETE', `/allocations/${consumer}`],
      () => [random.pick(['GET', 'DELETE']), `${provider}/inventories/${resourceClass}`],
      () => ['POST', `${provider}/inventories`, { ...this.#generateInventory(), resource_class: resourceClass }],
      () => [
        random.pick(['GET', 'PUT', 'DELETE']),
        random.pick([`/traits/${trait}`, `/resource_classes/${resourceClass}`]),
      ],
      () => [
        ...random.pick([
          ['POST', '/resource_classes'],
          ['PUT', '/resource_classes/CUSTOM_TIN'],
        ]),
        { name: random.pick(['CUSTOM_TIN', 'CUSTOM_GOLD']) },
      ],
      async () => ['PUT', `${provider}/inventories/${resourceClass}`, await addGeneration(this.#generateInventory())],
      async () => ['PUT', `${provider}/inventories`, await addGeneration(this.#generateInventories())],
      async () => [
        'PUT',
        `${provider}/traits`,
        await addGeneration({ traits: random.pickSubset([...TRAITS, 'CUSTOM_X'], 40) }),
      ],
      async () => {
        const aggregates = random.pickSubset(AGGREGATES, 50);
        return ['PUT', `${provider}/aggregates`, this.#minor < 19 ? aggregates : await addGeneration({ aggregates })];
      },
      async () => ['POST', '/allocations', await generateClaims(random.pickSubset(this.#consumers, 40))],
      async () => {
        const inventories = { [id]: await addGeneration(this.#generateInventories()) };
        return [
          'POST',
          '/reshaper',
          { inventories, allocations: await generateClaims(random.pickSubset(this.#consumers, 25)) },
        ];
      },
    ];
  }

  #pickRarely<T>(rare: T, usual: T): T {
    return this.#random.nextBoolean(4) ? rare : usual;
  }

  /** The fields if this version has them and, rarely, if it does not. */
  #includeSince(minor: number, fields: object | false): object {
    return (this.#pickRarely(true, this.#minor >= minor) && fields) || {};
  }

  /** The body with one field removed, added or made invalid. */
  #corruptBody(body: any): unknown {
    const random = this.#random;
    if (body === null || typeof body !== 'object' || Array.isArray(body)) return random.pick(INVALID_VALUES);
    const key = random.pick([...Object.keys(body), 'extra']);
    // Without a uuid, each side would generate a different one.
    return {
      ...body,
      [key]: key !== 'uuid' && random.nextBoolean(25) ? undefined : this.#corruptBody(body[key] ?? null),
    };
  }

  async #fetchGeneration(id: string): Promise<number> {
    const { body } = await this.#peer.send({ method: 'GET', path: `/resource_providers/${id}` });
    return (body.generation ?? 0) + this.#pickRarely(1, 0);
  }

  #generateInventory(): object {
    const random = this.#random;
    const extras = {
      reserved: random.nextInt(0, 6),
      min_unit: 2,
      max_unit: 3,
      step_size: 2,
      allocation_ratio: random.pick([0.5, 1.5]),
    };
    return { total: random.nextInt(4, 12), ...Object.fromEntries(random.pickSubset(Object.entries(extras), 15)) };
  }

  #generateInventories(): object {
    return {
      inventories: Object.fromEntries(
        this.#random.pickSubset(CLASSES, 80).map((name) => [name, this.#generateInventory()]),
      ),
    };
  }

  async #generateClaim(consumer: string): Promise<object> {
    const random = this.#random;
    const { body: held } = await this.#peer.send({ method: 'GET', path: `/allocations/${consumer}` });
    const ids = random.nextBoolean(8)
      ? []
      : [
          random.pick(PROVIDERS.slice(0, 3)),
          ...random.pickSubset([this.#pickRarely(PROVIDERS[5]!, PROVIDERS[3]!)], 25),
        ];
    const shares = ids.map(
      (id) =>
        [id, { resources: { [this.#pickRarely('CUSTOM_NONE', random.pick(CLASSES))]: random.nextInt(1, 5) } }] as const,
    );
    return {
      allocations:
        this.#minor < 12
          ? shares.map(([uuid, share]) => ({ resource_provider: { uuid }, ...share }))
          : Object.fromEntries(shares),
      ...this.#includeSince(8, {
        project_id: random.pick(['one', 'one', 'two']),
        user_id: random.pick(['ann', 'bob']),
      }),
      ...this.#includeSince(28, { consumer_generation: this.#pickRarely(7, held.consumer_generation ?? null) }),
      ...this.#includeSince(38, { consumer_type: random.pick(['INSTANCE', 'MIGRATION']) }),
    };
  }

  #generateResources(): string {
    const random = this.#random;
    const classes = new Set([random.pick(CLASSES), ...random.pickSubset(CLASSES, 20)]);
    const amounts = [...classes].map((name) => `${name}:${random.nextInt(1, 4)}`).join();
    return this.#pickRarely(random.pick(['', 'VCPU', 'VCPU:0', 'VCPU:x', 'COW:1']), amounts);
  }

  #generateFilters(suffix: string): string[] {
    const random = this.#random;
    const [trait, aggregate] = [random.pick(TRAITS), random.pick(AGGREGATES)];
    const filters = [
      `required${suffix}=${this.#pickRarely(random.pick(['', 'CUSTOM_NONE', `${trait},!${trait}`]), random.pick([trait, `!${trait}`, `in:${TRAITS}`]))}`,
      `member_of${suffix}=${this.#pickRarely(random.pick(['x', `${AGGREGATES}`]), random.pick([aggregate, `!${aggregate}`, `in:${AGGREGATES}`]))}`,
      `in_tree${suffix}=${this.#pickRarely('x', random.pick(PROVIDERS))}`,
    ];
    return random.pickSubset(filters, 18);
  }

  #generateProviderQuery(): string {
    const others = [
      `name=p${this.#random.nextInt(0, 6)}`,
      `uuid=${this.#random.pick(PROVIDERS)}`,
      `resources=${this.#generateResources()}`,
    ];
    return [...this.#generateFilters(''), ...this.#random.pickSubset(others, 20)].join('&');
  }

  #generateCandidateQuery(): string {
    const random = this.#random;
    const named = this.#minor < 25 ? [] : random.pickSubset(['1', this.#minor < 33 ? '2' : '_NET'], 45);
    const suffixes = named.length === 0 || random.nextBoolean(40) ? ['', ...named] : named;
    const parts = suffixes.flatMap((suffix) => [
      `resources${suffix}=${this.#generateResources()}`,
      ...this.#generateFilters(suffix),
    ]);
    if (this.#pickRarely(false, named.length > 1)) parts.push(`group_policy=${random.pick(['none', 'isolate'])}`);
    if (this.#minor >= 34 && random.nextBoolean(20))
      parts.push(`root_required=${random.pick(['', '!'])}${random.pick(TRAITS)}`);
    if (this.#minor >= 35 && random.nextBoolean(20)) parts.push(`same_subtree=${named}`);
    return parts.join('&');
  }
}
