import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaPGlite } from 'pglite-prisma-adapter';

/** The server polls for expired holds at any time. */
const EXPIRY_POLL = /"expiresAt" <= /;

let statementCount = 0;

for (const { prototype } of [PrismaPg, PrismaPGlite] as any[]) {
  const { connect } = prototype;
  prototype.connect = async function () {
    const adapter = await connect.call(this);
    const queryRaw = adapter.queryRaw.bind(adapter);
    adapter.queryRaw = (query: { sql: string }) => {
      if (!EXPIRY_POLL.test(query.sql)) statementCount++;
      return queryRaw(query);
    };
    return adapter;
  };
}

/** Returns the number of SQL statements that the Prisma clients of this process send while `callback` runs. */
export async function countStatements(callback: () => Promise<unknown>): Promise<number> {
  const before = statementCount;
  await callback();
  return statementCount - before;
}
