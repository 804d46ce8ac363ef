import { expect, test } from 'vitest';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { sortParentsFirst } from '../../src/domain/provider.ts';
import { Fleet } from '../../src/fleet/fleet.ts';
import type { Host, Provider } from '../../src/fleet/provider.ts';
import { RequestDiagnosis } from '../../src/scheduler/request-diagnosis.ts';
import { CompiledRequest } from '../../src/search/compiled-request.ts';
import { SeededRandom } from '../search/random.ts';
import { runToCompletion } from '../support/resumable.ts';
import { ChangingFleet } from './changing-fleet.ts';

/** From the records alone, without the index's caches. */
function findSharingProviders({ trees }: Fleet, host: Host): Provider[] {
  const aggregateIds = host.root.getSubtree().flatMap(({ record }) => record.aggregates);
  return trees.providers.filter(
    (provider) =>
      provider.isSharing &&
      provider.host !== host &&
      provider.record.aggregates.some((id) => aggregateIds.includes(id)),
  );
}

function describeHosts(fleet: Fleet): Map<Host, string> {
  const describeState = (host: Host) =>
    [...host.root.getSubtree(), ...findSharingProviders(fleet, host)].map(({ record, isCordoned }) => {
      const { generation: _, updatedAt: __, ...configuration } = record;
      return [configuration, isCordoned];
    });
  return new Map(fleet.trees.hosts.map((host) => [host, JSON.stringify(describeState(host))]));
}

test('both feeds report each host that was added, removed or reconfigured, also through a sharing provider', () => {
  let changedCount = 0;
  for (let seed = 0; seed < 40; seed++) {
    const changingFleet = new ChangingFleet(new SeededRandom(seed));
    const { fleet } = changingFleet.runner;
    let before = describeHosts(fleet);
    for (let round = 0; round < 20; round++) {
      const cursors = [fleet.hostChanges, fleet.configurationChanges].map((feed) => ({
        feed,
        position: feed.position,
      }));
      changingFleet.applyRandomChange();
      const after = describeHosts(fleet);
      const changedHosts = [...before.keys(), ...after.keys()].filter((host) => before.get(host) !== after.get(host));
      const label = `seed ${seed}, round ${round}`;
      for (const { feed, position } of cursors) {
        expect(new Set(changedHosts).difference(feed.getHostsSince(position)!).size, label).toBe(0);
      }
      const { hosts, slotCount } = fleet.trees;
      const getIds = (providers: readonly Provider[]) => providers.map(({ id }) => id).join();
      expect(
        hosts.map((host) => getIds(fleet.trees.getSharingProviders(host))),
        label,
      ).toEqual(hosts.map((host) => getIds(findSharingProviders(fleet, host))));
      expect(new Set(hosts.map(({ slot }) => slot).filter((slot) => slot < slotCount)).size, label).toBe(hosts.length);
      changedCount += changedHosts.length;
      before = after;
    }
  }
  expect(changedCount).toBeGreaterThan(500);
});

function describeLookups({ trees }: Fleet): string {
  return JSON.stringify(
    trees.providers.map((provider) => [
      [...provider.traits],
      [...provider.capabilities],
      Array.from(provider.inventories.values(), ({ inventory }) => inventory),
      Array.from(provider.aggregates, (id) => trees.getAggregateMembers(id).size),
      trees.findByName(provider.name).length,
      trees.getConfigurationKey(provider.host),
    ]),
  );
}

test('an index that follows changes equals one that is built from the records', () => {
  for (let seed = 0; seed < 15; seed++) {
    const changingFleet = new ChangingFleet(new SeededRandom(seed));
    const { fleet } = changingFleet.runner;
    for (let round = 0; round < 15; round++) {
      changingFleet.applyRandomChange();
      const rebuilt = new Fleet();
      for (const after of sortParentsFirst(fleet.trees.providers.map(({ record }) => record))) {
        rebuilt.apply({ kind: 'provider', before: null, after });
      }
      expect(describeLookups(fleet), `seed ${seed}, round ${round}`).toBe(describeLookups(rebuilt));
    }
  }
});

test('a sync that was prepared before the fleet changed writes the same as one that was not prepared', () => {
  const describeTree = ({
    record: { id, name, inventories, traits, aggregates, capabilities },
    children,
  }: Provider): any =>
    structuredClone({ id, name, inventories, traits, aggregates, capabilities, children: children.map(describeTree) });
  let changeCount = 0;
  for (let seed = 0; seed < 30; seed++) {
    const changingFleet = new ChangingFleet(new SeededRandom(seed));
    const { runner } = changingFleet;
    const trees = runner.fleet.trees.hosts.map(({ root }) => describeTree(root));
    changingFleet.applyRandomChange();
    const prepared = syncProviderTrees({ trees });
    runToCompletion(prepared.prepare!(runner.services), () => changingFleet.applyRandomChange());
    for (let round = 0; round < 4; round++) changingFleet.applyRandomChange();
    const [actual, expected] = [prepared, syncProviderTrees({ trees })].map((command) => {
      const transaction = runner.beginTransaction();
      command.run(transaction, runner.services);
      // A rollback does not return the serials that it frees.
      return transaction.rollback().map(({ after }) => after && { ...after, serial: 0 });
    });
    expect(actual, `seed ${seed}`).toEqual(expected);
    changeCount += expected!.length;
  }
  expect(changeCount).toBeGreaterThan(60);
});

test('hosts that share a key in a diagnosis fail the same stage as when each is tested alone', () => {
  const stageIndexes = new Set<number>();
  for (let seed = 0; seed < 40; seed++) {
    const changingFleet = new ChangingFleet(new SeededRandom(seed));
    const { fleet } = changingFleet.runner;
    for (let round = 0; round < 6; round++) {
      changingFleet.applyRandomChange();
      for (let count = 0; count < 4; count++) changingFleet.scheduleOne();
      const compiled = new CompiledRequest(fleet, changingFleet.createSchedulingRequest().request);
      const diagnosis = new RequestDiagnosis(compiled);
      const expected = fleet.trees.hosts.map((host) => new RequestDiagnosis(compiled).findFailedStage(host));
      const actual = fleet.trees.hosts.map((host) => diagnosis.findFailedStage(host));
      expect(actual, `seed ${seed}, round ${round}`).toEqual(expected);
      for (const index of expected) stageIndexes.add(index);
    }
  }
  expect(stageIndexes.size).toBeGreaterThan(6);
});
