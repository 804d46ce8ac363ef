import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { claimAllocations } from '../../src/commands/claim.ts';
import { createName } from '../../src/commands/names.ts';
import { createProvider, updateProvider } from '../../src/commands/providers.ts';
import { CommandRunner, formatUuid } from '../support/command-runner.ts';

export const CLASSES = ['VCPU', 'DISK_GB', 'VGPU'];
export const TRAITS = ['CUSTOM_A', 'CUSTOM_B'];
export const AGGREGATES = [901, 902, 903].map(formatUuid);

export class SeededRandom {
  readonly #generator;

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(Math.imul(seed + 1, 0x9e3779b1));
    this.#generator.jump();
  }

  nextInt(low: number, high: number): number {
    return uniformInt(this.#generator, low, high);
  }

  nextBoolean(percent: number): boolean {
    return this.nextInt(1, 100) <= percent;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.nextInt(0, items.length - 1)]!;
  }

  pickSubset<T>(items: readonly T[], percent: number): T[] {
    return items.filter(() => this.nextBoolean(percent));
  }
}

/** A provider as the reference sees it. */
export interface ModelProvider {
  id: string;
  parent: ModelProvider | undefined;
  inventories: Record<string, any>;
  used: Record<string, number>;
  traits: string[];
  aggregates: string[];
  speed: number | undefined;
}

function createRandomContents(random: SeededRandom) {
  const generateInventory = () => ({
    total: random.nextInt(1, 8),
    reserved: random.nextBoolean(15) ? 1 : 0,
    minUnit: random.nextBoolean(10) ? 2 : 1,
    maxUnit: random.nextBoolean(20) ? random.nextInt(2, 4) : 100,
    stepSize: random.nextBoolean(10) ? 2 : 1,
    allocationRatio: random.pick([1, 1, 1, 1.5, 0.5]),
  });
  const isSharing = random.nextBoolean(18);
  return {
    inventories: Object.fromEntries(random.pickSubset(CLASSES, 60).map((name) => [name, generateInventory()])),
    traits: [...random.pickSubset(TRAITS, 45), ...(isSharing ? ['MISC_SHARES_VIA_AGGREGATE'] : [])],
    aggregates: random.pickSubset(AGGREGATES, isSharing ? 60 : 35),
    speed: random.nextBoolean(60) ? random.nextInt(1, 3) : undefined,
  };
}

/** The same small, partly used fleet twice: in a real index, and as plain data. Some siblings are identical. */
export function createRandomFleet(
  random: SeededRandom,
  maxProviderCount = 7,
): { runner: CommandRunner; providers: ModelProvider[] } {
  const runner = new CommandRunner();
  for (const name of TRAITS) runner.run(createName('trait', { name }));
  const providers: ModelProvider[] = [];
  for (let count = random.nextInt(1, maxProviderCount); providers.length < count;) {
    const last = providers.at(-1);
    const id = formatUuid(providers.length);
    const parent = last && random.nextBoolean(55) ? random.pick(providers) : undefined;
    providers.push(
      last?.parent && random.nextBoolean(35)
        ? { ...last, id, used: {} }
        : { id, parent, used: {}, ...createRandomContents(random) },
    );
  }
  for (const { id, parent, inventories, used, traits, aggregates, speed } of providers) {
    const capabilities = speed === undefined ? [] : [{ key: 'speed', value: speed }];
    const largeInventories = Object.keys(inventories).map((resourceClass) => ({ resourceClass, total: 100 }));
    runner.run(
      createProvider({
        id,
        name: id,
        parentId: parent?.id,
        inventories: largeInventories,
        traits,
        aggregates,
        capabilities,
      }),
    );
    // Claiming before the inventory shrinks to its real size leaves some providers over-full.
    for (const resourceClass of random.pickSubset(Object.keys(inventories), 25))
      used[resourceClass] = random.nextInt(1, 3);
    const resources = Object.entries(used).map(([resourceClass, amount]) => ({ resourceClass, amount }));
    const consumer = { id: `on-${id}`, projectId: 'p', userId: 'u' };
    runner.run(claimAllocations({ claims: [{ consumer, allocations: [{ providerId: id, resources }] }] }));
    const finalInventories = Object.entries(inventories).map(([resourceClass, fields]) => ({
      resourceClass,
      ...fields,
    }));
    runner.run(updateProvider({ id, inventories: finalInventories }));
  }
  return { runner, providers };
}

function createRandomFilter(random: SeededRandom, names: string[], percent: number) {
  if (!random.nextBoolean(percent)) return undefined;
  const [group, other] = random.nextBoolean(50) ? names : names.toReversed();
  return random.pick([
    { required: [group] },
    { forbidden: [group] },
    { anyOf: [[group, other]] },
    { required: [group], forbidden: [other] },
  ]);
}

/** A request that may use any part of the language. */
export function createRandomRequest(random: SeededRandom, providers: ModelProvider[]): any {
  const createSpeedFilter = (percent: number) =>
    random.nextBoolean(percent) ? [{ key: 'speed', operator: 'GTE', value: 2 }] : [];
  const generateGroup = (name: string, classes: string[]) => ({
    name,
    count: name !== '' && random.nextBoolean(20) ? 2 : 1,
    resources: classes.map((resourceClass) => ({ resourceClass, amount: random.nextInt(1, 2) })),
    traits: createRandomFilter(random, TRAITS, 22),
    aggregates: createRandomFilter(random, AGGREGATES, 15),
    capabilities: createSpeedFilter(8),
    inTree: random.nextBoolean(7) ? random.pick(providers).id : undefined,
  });
  const classes = () => [...new Set([random.pick(CLASSES), ...random.pickSubset(CLASSES, 20)])];

  const groups = random.nextBoolean(55) ? [generateGroup('', classes())] : [];
  const countSlots = () =>
    groups.reduce((sum, group) => sum + (group.name === '' ? group.resources.length : group.count), 0);
  while (groups.length === 0 || (countSlots() < 4 && random.nextBoolean(65))) {
    const [last, name] = [groups.at(-1), `g${groups.length}`];
    groups.push(
      last?.name && random.nextBoolean(40)
        ? { ...last, name }
        : generateGroup(name, last && random.nextBoolean(15) ? [] : classes()),
    );
  }
  const named = groups.filter(({ name }) => name !== '');
  const generateSubsets = (percent: number) =>
    random.nextBoolean(percent) ? [random.pickSubset(named, 70).map(({ name }) => name)] : [];
  const bare = named.filter(({ resources }) => resources.length === 0).map(({ name }) => name);
  return {
    groups,
    groupPolicy: random.nextBoolean(20) ? 'ISOLATE' : 'NONE',
    isolate: generateSubsets(20),
    sameSubtree: [
      ...generateSubsets(25),
      ...(bare.length > 0 ? [[...new Set([...bare, random.pick(named).name])]] : []),
    ],
    rootTraits: createRandomFilter(random, TRAITS, 10),
    rootCapabilities: createSpeedFilter(5),
  };
}
