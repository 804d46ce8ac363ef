import type { Change, RecordKind, Records } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { LIMITS } from '../domain/limits.ts';
import { sortParentsFirst } from '../domain/provider.ts';
import { BASE_CLASSES, type ResourceAmount } from '../domain/resources.ts';
import { Fleet, type UsageSnapshot } from '../fleet/fleet.ts';
import type { Database, Transaction } from './database.ts';
import { type LogPosition, readHead } from './log.ts';
import { type FinishedRuns, readRecentRuns } from './recent-runs.ts';
import { AGGREGATION_SETTINGS, readPages, SNAPSHOT_SETUP, selectRecords } from './sql.ts';
import { TABLES } from './tables.ts';

const OWNER = '"projectId", "userId", type';
const IS_NOT_BASE_CLASS = `"resourceClass" NOT IN ('${BASE_CLASSES.join("', '")}')`;

// Consumers have few distinct sizes, so allocations are grouped by their resources as text, and each text is parsed once.
// The hash only bounds the size of a row.
const SELECT_ALLOCATION_GROUPS = `SELECT resources::text::json, json_agg("providerId") AS "providerIds"
  FROM "Allocation" GROUP BY resources::text, hashtext("consumerId") & 255`;

interface AllocationGroup {
  readonly resources: readonly ResourceAmount[];
  readonly providerIds: readonly string[];
}

const SELECT_TOTALS: Partial<Record<keyof UsageSnapshot, string>> = {
  anchors: `SELECT "providerId", count(*) AS consumers
    FROM (SELECT unnest("anchorIds") AS "providerId" FROM "Consumer") anchors GROUP BY 1`,
  // Every consumer has an allocation at position 0, so the join also counts consumers.
  accounts: `WITH grouped AS (
      SELECT ${OWNER}, resources::text, count(*) AS copies, count(*) FILTER (WHERE position = 0) AS consumers
      FROM "Consumer" JOIN "Allocation" ON "consumerId" = id GROUP BY 1, 2, 3, 4
    )
    SELECT ${OWNER}, sum(consumers) AS consumers, json_agg(total) FILTER (WHERE consumers = 0) AS resources
    FROM (
      SELECT ${OWNER}, 0 AS consumers,
        json_build_object('resourceClass', "resourceClass", 'amount', sum(amount * copies)) AS total
      FROM grouped, json_to_recordset(resources::json) AS resource("resourceClass" text, amount int8)
      GROUP BY 1, 2, 3, "resourceClass"
      UNION ALL SELECT ${OWNER}, consumers, NULL FROM grouped WHERE consumers > 0
    ) parts GROUP BY 1, 2, 3`,
  projectAllocations: `SELECT "projectId", "providerId",
      json_build_array(json_build_object('resourceClass', "resourceClass", 'amount', sum(amount))) AS resources
    FROM "Allocation" JOIN "Consumer" ON "consumerId" = id,
      json_to_recordset(resources) AS resource("resourceClass" text, amount int8)
    WHERE ${IS_NOT_BASE_CLASS} AND "providerId" IN (SELECT "providerId" FROM "Inventory" WHERE ${IS_NOT_BASE_CLASS})
    GROUP BY 1, 2, "resourceClass"`,
};

const SELECT_TRACKED_CONSUMERS = `${selectRecords(TABLES.consumer)} WHERE "serverGroup" IS NOT NULL OR queue IS NOT NULL
  OR move IS NOT NULL OR "migratingInstanceId" IS NOT NULL OR "runDeadline" IS NOT NULL OR preemptible
  OR ((request IS NOT NULL OR labels <> '[]')
    AND octet_length(concat(request, hints, labels)) > ${LIMITS.uncountedBytesPerConsumer})`;

function loadAllocationGroup(fleet: Fleet, { resources, providerIds }: AllocationGroup): void {
  const inventoryUsage = [];
  for (const providerId of providerIds) {
    for (const { resourceClass, amount } of resources) inventoryUsage.push({ providerId, resourceClass, amount });
  }
  const allocationCounts = providerIds.map((providerId) => ({ providerId, allocations: 1 }));
  fleet.loadUsage({ inventoryUsage, allocationCounts });
}

async function readRecords<K extends RecordKind>(transaction: Transaction, kind: K): Promise<Records[K][]> {
  const table = TABLES[kind];
  const select = `${selectRecords(table)} ${'serial' in table.columns ? 'ORDER BY serial' : ''}`;
  const records: Records[K][] = [];
  for await (const page of readPages<Records[K]>(transaction, select)) records.push(...page);
  return records;
}

export interface LoadedFleet {
  readonly fleet: Fleet;
  readonly position: LogPosition;
  /** Empty if there is no queue. */
  readonly recentRuns: readonly FinishedRuns[];
}

/** Builds an index from one snapshot of the tables, and returns it with that snapshot's log position. */
export function loadFleet(database: Database): Promise<LoadedFleet> {
  return database.runTransaction(SNAPSHOT_SETUP, async (transaction) => {
    const position = await readHead(transaction);
    const fleet = new Fleet();
    for (const kind of Object.keys(TABLES) as RecordKind[]) {
      if (kind === 'stamp' || kind === 'consumer') continue;
      const records =
        kind === 'provider'
          ? sortParentsFirst(await readRecords(transaction, kind))
          : await readRecords(transaction, kind);
      for (const after of records) fleet.apply({ kind, before: null, after } as Change);
    }
    for await (const tracked of readPages<ConsumerRecord>(transaction, SELECT_TRACKED_CONSUMERS)) {
      fleet.loadUsage({ tracked });
    }
    const recentRuns = fleet.getTable('queue').size > 0 ? await readRecentRuns(transaction, position) : [];
    await transaction.runScript(AGGREGATION_SETTINGS);
    for await (const page of readPages<AllocationGroup>(transaction, SELECT_ALLOCATION_GROUPS, 256)) {
      for (const group of page) loadAllocationGroup(fleet, group);
    }
    for (const [part, select] of Object.entries(SELECT_TOTALS)) {
      for await (const page of readPages(transaction, select)) fleet.loadUsage({ [part]: page });
    }
    return { fleet, position, recentRuns };
  });
}
