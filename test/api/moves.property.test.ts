import { expect, test } from 'vitest';
import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { endMovesByIds, startMoves } from '../../src/commands/moves.ts';
import { setQuota } from '../../src/commands/quotas.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { encodeCandidate } from '../../src/domain/candidate-token.ts';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import { SeededRandom } from '../search/random.ts';
import { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseAmounts, parseTrees } from '../support/fleet.ts';

const HOSTS = ['cn1', 'cn2', 'cn3', 'cn4'];
const HOST_CAPACITY = 5;
const POOL_CAPACITY = 9;
const QUOTA = 11;
const IDS = [...'abcdef'];
const ANTI_AFFINITY_IDS = ['a', 'b'];
const AFFINITY_IDS = ['c', 'd', 'e'];

/** It takes `size` VCPU on `host`, and `size` DISK_GB on the pool. */
interface End {
  readonly host: string;
  readonly size: number;
}

/** By consumer id: its source, then its destination if it is moving. */
type State = ReadonlyMap<string, readonly End[]>;

function sumLargestEnds(state: State, host?: string): number {
  const getSize = (end: End) => (end.host === (host ?? end.host) ? end.size : 0);
  return state.values().reduce((total, ends) => total + Math.max(...ends.map(getSize)), 0);
}

function isValid(state: State, poolCapacity: number): boolean {
  const spreadHosts = ANTI_AFFINITY_IDS.flatMap((id) => [...new Set(state.get(id)?.map(({ host }) => host))]);
  return (
    HOSTS.every((host) => sumLargestEnds(state, host) <= HOST_CAPACITY) &&
    sumLargestEnds(state) <= Math.min(QUOTA, poolCapacity) &&
    new Set(spreadHosts).size === spreadHosts.length &&
    new Set(AFFINITY_IDS.flatMap((id) => state.get(id)?.at(-1)?.host ?? [])).size <= 1
  );
}

function buildAllocations({ host, size }: End) {
  return [
    { group: '', providerId: getProviderId(host), resources: parseAmounts(`VCPU:${size}`) },
    { group: '', providerId: getProviderId('pool'), resources: parseAmounts(`DISK_GB:${size}`) },
  ];
}

/** A random command, and the state that it would result in. */
function generateStep(random: SeededRandom, state: State): [Command<unknown>, State] {
  const next = new Map(state);
  const id = random.pick(IDS);
  const end = { host: random.pick(HOSTS), size: random.nextInt(1, 3) };
  const ends = state.get(id);
  const isAffine = AFFINITY_IDS.includes(id);
  if (!ends) {
    const serverGroup = isAffine ? 'together' : ANTI_AFFINITY_IDS.includes(id) ? 'apart' : null;
    const claims = [{ consumer: { id, projectId: 'p', userId: 'u' }, allocations: buildAllocations(end), serverGroup }];
    return [claimAllocations({ claims }), next.set(id, [end])];
  }
  if (random.nextBoolean(10)) {
    next.delete(id);
    return [releaseConsumers({ consumerIds: [id] }), next];
  }
  if (ends.length === 2) {
    // Aborting part of an affinity group splits it, which the model does not describe.
    const outcome = isAffine || random.nextBoolean(50) ? 'finish' : 'abort';
    return [endMovesByIds({ consumerIds: [id] }, outcome), next.set(id, [ends[outcome === 'finish' ? 1 : 0]!])];
  }
  const others = random.pickSubset(isAffine ? AFFINITY_IDS : IDS, isAffine ? 80 : 15);
  const moves = [...new Set([id, ...others])].flatMap((consumerId) => {
    const [source, destination] = state.get(consumerId) ?? [];
    if (!source || destination || (source.host === end.host && source.size === end.size)) return [];
    next.set(consumerId, [source, end]);
    const request = { query: `resources=VCPU:${end.size},DISK_GB:${end.size}` };
    return { consumerId, request, candidate: encodeCandidate(buildAllocations(end)) };
  });
  return [startMoves({ moves }), next];
}

test('a claim or a move is accepted exactly if a simple model allows the result', () => {
  const startCounts = { accepted: 0, rejected: 0 };
  for (let seed = 0; seed < 40; seed++) {
    const random = new SeededRandom(seed);
    const runner = new CommandRunner();
    const poolCapacity = seed % 2 === 0 ? POOL_CAPACITY : 100;
    runner.run(
      syncProviderTrees({
        trees: parseTrees(`cn1..4{VCPU:${HOST_CAPACITY}} @A; pool{DISK_GB:${poolCapacity}} @A shares`),
      }),
    );
    runner.run(setQuota({ projectId: 'p', maximum: { resources: parseAmounts(`VCPU:${QUOTA}`) } }));
    runner.run(setServerGroup({ projectId: 'p', name: 'apart', policy: 'ANTI_AFFINITY' }));
    runner.run(setServerGroup({ projectId: 'p', name: 'together', policy: 'AFFINITY' }));
    const getUsed = (name: string) => [...runner.fleet.trees.get(getProviderId(name))!.inventories.values()][0]!.used;

    let state: State = new Map();
    for (let step = 0; step < 80; step++) {
      const [command, next] = generateStep(random, state);
      const result = catchDomainError(() => runner.run(command));
      const isAccepted = !(result instanceof DomainError);
      const location = `seed ${seed}, step ${step}, ${command.name}: ${result}`;
      expect(isAccepted, location).toBe(isValid(next, poolCapacity));
      if (isAccepted) state = next;
      if (command.name === 'startMoves') startCounts[isAccepted ? 'accepted' : 'rejected']++;
      const chargedAmount = runner.fleet.usage.projects.get('p')?.resources.get('VCPU') ?? 0;
      expect([...HOSTS.map(getUsed), getUsed('pool'), chargedAmount], location).toEqual([
        ...HOSTS.map((host) => sumLargestEnds(state, host)),
        sumLargestEnds(state),
        sumLargestEnds(state),
      ]);
    }
  }
  expect(Math.min(startCounts.accepted, startCounts.rejected)).toBeGreaterThan(300);
});
