import { setAggregate } from '../../src/commands/aggregates.ts';
import { setPolicy } from '../../src/commands/policies.ts';
import { deleteProvider, setInventory, updateProvider } from '../../src/commands/providers.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { catchDomainError } from '../../src/domain/errors.ts';
import { parseInput } from '../../src/domain/input.ts';
import { schedulingRequestInput } from '../../src/domain/scheduling-request.ts';
import { admit } from '../../src/fleet/admission.ts';
import { createRegistry } from '../../src/packing/registry.ts';
import type { Plugin } from '../../src/plugin.ts';
import type { SeededRandom } from '../search/random.ts';
import { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseTrees } from '../support/fleet.ts';

const TRAIT = 'HW_CPU_X86_AVX2';
const AGGREGATES = ['east', 'west', 'gold', 'bulk'];
const HOST_TEMPLATES = [
  '#{VCPU:16,MEMORY_MB:32,DISK_GB:40} TAGS',
  '#{VCPU:17,MEMORY_MB:30,DISK_GB:40} TAGS speed=2',
  '#{VCPU:32,MEMORY_MB:32} TAGS speed=5',
  '#{VCPU:16,MEMORY_MB:32} TAGS > #-a{PGPU:1}, #-b{PGPU:1}',
  '#{DISK_GB:40} TAGS > (#-n0{VCPU:8,MEMORY_MB:16} > #-a{PGPU:1}), (#-n1{VCPU:12,MEMORY_MB:16} > #-b{PGPU:2})',
];
const WEIGHER_LISTS = [
  [],
  [{ name: 'spread' }],
  [{ name: 'stack' }],
  [{ name: 'stack', options: { classes: ['MEMORY_MB', 'DISK_GB'] } }],
  [{ name: 'spread', options: { classes: ['VCPU', 'DISK_GB'] } }],
  [{ name: 'smallest-sufficient' }, { name: 'spread', weight: 0.3 }],
  [{ name: 'capability', options: { key: 'speed' } }, { name: 'stack' }],
  [{ name: 'anti-stranding' }, { name: 'stack', weight: -0.5 }],
  [{ name: 'by-name' }],
];
const FILTER_LISTS = [
  [],
  [],
  [{ name: 'max-consumers', options: { max: 2 } }],
  [{ name: 'reserved-for-projects', options: { projects: ['vip'] } }],
];

const plugin: Plugin = {
  weighers: [
    {
      name: 'by-name',
      description: 'Distinguishes hosts that are in the same state.',
      weighs: 'candidates',
      prepare: () => (candidate) => (parseInt(candidate.host.root.name.slice(1), 10) % 5) / 5,
    },
  ],
};

/** A random fleet of similar hosts under random policies, which can make random requests and random changes. */
export class ChangingFleet {
  readonly registry = createRegistry([plugin]);
  readonly runner = new CommandRunner(this.registry);
  readonly #random: SeededRandom;
  readonly #templates: string[];
  readonly #requests: object[];
  #nextId = 0;

  constructor(random: SeededRandom) {
    this.#random = random;
    this.#templates = [random.pick(HOST_TEMPLATES), ...random.pickSubset(HOST_TEMPLATES, 40)];
    const { runner } = this;
    for (const name of AGGREGATES)
      runner.run(setAggregate({ id: getProviderId(name), zone: name.includes('st') ? name : null }));
    for (let count = random.nextInt(6, 16); count > 0; count--) this.#addHost();
    if (random.nextBoolean(40))
      runner.run(syncProviderTrees({ trees: parseTrees('s0{DISK_GB:30} @east shares speed=9') }));
    for (const scope of random.pickSubset([undefined, 'gold', 'bulk'], 50)) this.#setPolicy(scope);
    for (const policy of ['SOFT_AFFINITY', 'SOFT_ANTI_AFFINITY', 'ANTI_AFFINITY'] as const) {
      runner.run(setServerGroup({ projectId: 'p', name: policy, policy }));
    }
    this.#requests = Array.from({ length: 3 }, () => this.#createRequest());
  }

  createSchedulingRequest() {
    const random = this.#random;
    const hints = {
      zone: random.nextBoolean(25) ? random.pick(['east', 'west']) : null,
      preferredAggregates: random.nextBoolean(15) ? [getProviderId(random.pick(AGGREGATES))] : [],
      serverGroup: random.nextBoolean(20)
        ? random.pick(['SOFT_AFFINITY', 'SOFT_ANTI_AFFINITY', 'ANTI_AFFINITY'])
        : null,
    };
    const consumer = { id: `c${this.#nextId++}`, projectId: 'p', userId: 'u' };
    const request = random.nextBoolean(75) ? random.pick(this.#requests) : this.#createRequest();
    return parseInput(schedulingRequestInput, { consumer, request, hints });
  }

  scheduleOne(): void {
    const transaction = this.runner.beginTransaction();
    const selector = this.runner.services.scheduler.createSelector(transaction, this.createSchedulingRequest());
    const candidate = selector.selectBest();
    if (candidate) admit(transaction, [selector.createClaim(candidate)]);
  }

  applyRandomChange(): void {
    const { runner } = this;
    const random = this.#random;
    const { id, inventories } = random.pick(runner.fleet.trees.providers);
    const root = random.pick(runner.fleet.trees.hosts).root;
    const resourceClass = random.pick([...inventories.keys(), 'VCPU']);
    const changes = [
      () => runner.run(releaseConsumers({ consumerIds: random.pickSubset([...runner.consumers.keys()], 30) })),
      () => runner.run(updateProvider({ id, traits: random.pickSubset([TRAIT], 50) })),
      () => runner.run(updateProvider({ id, capabilities: [{ key: 'speed', value: random.nextInt(1, 12) }] })),
      () => runner.run(updateProvider({ id, aggregates: random.pickSubset(AGGREGATES, 40).map(getProviderId) })),
      () => runner.run(updateProvider({ id, cordonReason: random.nextBoolean(50) ? 'repair' : null })),
      () => runner.run(updateProvider({ id, parentId: random.nextBoolean(50) ? root.id : null })),
      () => runner.run(setInventory({ providerId: id, inventory: { resourceClass, total: random.nextInt(1, 40) } })),
      () => runner.fleet.trees.size > 2 && runner.run(deleteProvider({ id })),
      () => this.#addHost(),
      () => runner.preview(syncProviderTrees({ trees: parseTrees('rolled-back{VCPU:99,MEMORY_MB:99}') })),
      () => random.nextBoolean(20) && this.#setPolicy(random.pick([undefined, 'gold'])),
    ];
    catchDomainError(random.pick(changes));
  }

  #addHost(): void {
    const random = this.#random;
    const aggregates = [random.pick(['east', 'west']), ...random.pickSubset(['gold', 'bulk'], 25)];
    const tags = [...aggregates.map((name) => `@${name}`), ...random.pickSubset([`+${TRAIT}`], 70)].join(' ');
    const notation = random
      .pick(this.#templates)
      .replaceAll('#', `h${this.#nextId++}`)
      .replace('TAGS', tags);
    this.runner.run(syncProviderTrees({ trees: parseTrees(notation) }));
  }

  #setPolicy(aggregate: string | undefined): void {
    const policy = {
      name: aggregate ?? 'global',
      scope: { aggregateId: aggregate && getProviderId(aggregate) },
      weighers: this.#random.pick(WEIGHER_LISTS),
      filters: aggregate ? this.#random.pick(FILTER_LISTS) : [],
    };
    this.runner.run(setPolicy(policy, this.registry));
  }

  #createRequest(): object {
    const random = this.#random;
    const amounts = [
      `VCPU:${random.nextInt(1, 4)}`,
      ...random.pickSubset([`MEMORY_MB:${random.nextInt(1, 8)}`, 'DISK_GB:7'], 50),
    ];
    if (random.nextBoolean(20)) {
      const resources = [{ resourceClass: 'VCPU', amount: random.nextInt(1, 2) }];
      const capabilities = random.pickSubset([{ key: 'speed', operator: 'GTE', value: 3 }], 30);
      return { groups: [{ name: 'copies', count: random.nextInt(2, 5), resources, capabilities }] };
    }
    const optionalParts = [
      `&member_of=${getProviderId(random.pick(AGGREGATES))}`,
      `&root_required=${TRAIT}`,
      '&resources1=PGPU:1',
      '&resources2=VCPU:2',
      `&in_tree=${random.pick(this.runner.fleet.trees.hosts).root.id}`,
    ];
    return { query: `resources=${amounts}&group_policy=none${random.pickSubset(optionalParts, 12).join('')}` };
  }
}
