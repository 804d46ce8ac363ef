import pMap from 'p-map';
import type { Session } from './database.ts';

/** The embedded database has one connection, so one page must delay a commit by only a few milliseconds. */
const CONSUMERS_PER_PAGE = 2000;
const CONCURRENT_PAGES = 2;

const SELECT_LAST_ID = `SELECT max(id) AS id
  FROM (SELECT id FROM "Consumer" WHERE id > $1 ORDER BY id LIMIT ${CONSUMERS_PER_PAGE}) page`;

/** The distinct values of a `json` column, each with the ordinals of its rows. `json` has no equality; text has. */
function groupByJson(column: string, expression = column): string {
  return `(SELECT coalesce(json_agg(json_build_array(value::json, ordinals)), '[]') FROM (
    SELECT (${expression})::text AS value, array_agg(ordinal) AS ordinals FROM page WHERE ${column} IS NOT NULL GROUP BY 1) equal)`;
}

// src/planning/consumer-dump.ts parses the result. The hint `host` does not apply when a consumer is placed again.
const SELECT_PAGE = `WITH page AS (
    SELECT row_number() OVER ()::int - 1 AS ordinal, * FROM "Consumer" WHERE id > $1 AND id <= $2)
  SELECT json_build_object(
    'consumers', (SELECT coalesce(json_agg(equal), '[]') FROM (
      SELECT "projectId", "userId", type, "serverGroup", queue, movable,
        round(date_part('epoch', "runDeadline") * 1000)::int8 AS "runDeadline",
        array_agg(ordinal) AS ordinals, array_agg(id) AS ids, json_agg("anchorIds") AS "anchorIdLists"
      FROM page GROUP BY 1, 2, 3, 4, 5, 6, 7) equal),
    'request', ${groupByJson('request')}, 'hints', ${groupByJson('hints', "hints::jsonb - 'host'")}, 'move', ${groupByJson('move')},
    'allocations', (SELECT coalesce(json_agg(equal), '[]') FROM (
      SELECT position, "group", resources::text::json,
        array_agg("consumerId") AS "consumerIds", array_agg("providerId"::text) AS "providerIds"
      FROM "Allocation" WHERE "consumerId" > $1 AND "consumerId" <= $2
      GROUP BY 1, 2, resources::text) equal)
  )::text AS json`;

async function* findIdRanges(session: Session): AsyncGenerator<[afterId: string, lastId: string]> {
  for (let afterId = ''; ;) {
    const [last] = await session.query<{ id: string | null }>(SELECT_LAST_ID, [afterId]);
    if (!last?.id) return;
    yield [afterId, last.id];
    afterId = last.id;
  }
}

/** Reads all consumers as pages of JSON. Each page is consistent, but commits may happen between pages. */
export function readConsumerPages(session: Session): Promise<string[]> {
  const readPage = async (range: string[]): Promise<string[]> =>
    (await session.query<{ json: string }>(SELECT_PAGE, range)).map(({ json }) => json);
  return pMap(findIdRanges(session), readPage, { concurrency: CONCURRENT_PAGES }).then((pages) => pages.flat());
}
