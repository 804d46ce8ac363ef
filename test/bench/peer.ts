import { type Postgres, servePlacement } from '../support/processes.ts';
import { Client } from './client.ts';
import type { Fleet, Tree } from './fleets.ts';

export interface Peer {
  client: Client;
  stop(): Promise<void>;
}

/** OpenStack Placement with a fleet. It loads slowly over REST, so its tables are filled with SQL. */
export async function startPeer(postgres: Postgres, { trees, consumers }: Fleet): Promise<Peer> {
  const url = await postgres.createDatabase();
  const server = await servePlacement(url);
  const insertRows = (rows: object[], columns: string, statement: string) =>
    postgres.sql(
      `WITH given AS (SELECT * FROM json_to_recordset($1) AS given(${columns})) ${statement}`,
      [JSON.stringify(rows)],
      url,
    );

  const providers: (Tree & { key: number; root: number; parent: number | null })[] = [];
  const visitTree = (tree: Tree, parent: number | null, root = providers.length + 1) => {
    const key = providers.push({ ...tree, children: [], key: providers.length + 1, root, parent });
    for (const child of tree.children) visitTree(child, key, root);
  };
  for (const tree of trees) visitTree(tree, null);
  const keys = new Map(providers.map(({ id, key }) => [id, key]));
  const listByProvider = <T>(pick: (tree: Tree) => T[]) =>
    providers.flatMap((provider) => pick(provider).map((item) => ({ key: provider.key, item })));

  await insertRows(
    providers,
    'key int, id text, name text, root int, parent int',
    `INSERT INTO resource_providers (id, uuid, name, generation, root_provider_id, parent_provider_id, created_at)
     SELECT key, id, name, 0, root, parent, now() FROM given`,
  );
  await insertRows(
    listByProvider((tree) => tree.inventories),
    'key int, item json',
    `INSERT INTO inventories (resource_provider_id, resource_class_id, total, reserved, min_unit, max_unit, step_size, allocation_ratio)
     SELECT key, class.id, (item->>'total')::int, 0, 1, 2147483647, 1, 1
     FROM given JOIN resource_classes class ON class.name = item->>'resourceClass'`,
  );
  await insertRows(
    listByProvider((tree) => tree.traits),
    'key int, item text',
    `INSERT INTO resource_provider_traits (resource_provider_id, trait_id) SELECT key, id FROM given JOIN traits ON name = item`,
  );
  await insertRows(
    listByProvider((tree) => tree.aggregates),
    'key int, item text',
    `, made AS (INSERT INTO placement_aggregates (uuid) SELECT DISTINCT item FROM given RETURNING id, uuid)
     INSERT INTO resource_provider_aggregates (resource_provider_id, aggregate_id) SELECT key, id FROM given JOIN made ON uuid = item`,
  );
  await insertRows(
    consumers.map(({ id, providerId, amounts }) => ({ id, key: keys.get(providerId), amounts })),
    'id text, key int, amounts json',
    `, project AS (INSERT INTO projects (external_id) VALUES ('project') RETURNING id),
     owner AS (INSERT INTO users (external_id) VALUES ('user') RETURNING id),
     made AS (INSERT INTO consumers (uuid, project_id, user_id, generation) SELECT given.id, project.id, owner.id, 1 FROM given, project, owner)
     INSERT INTO allocations (resource_provider_id, consumer_id, resource_class_id, used)
     SELECT given.key, given.id, class.id, held.value::int
     FROM given, json_each_text(amounts) held JOIN resource_classes class ON class.name = held.key`,
  );
  await postgres.sql('VACUUM ANALYZE', [], url);

  const client = new Client(server.url);
  return { client, stop: () => client.close().then(() => server.stop()) };
}
