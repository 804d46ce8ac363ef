import type { Page } from 'playwright-core';
import type { StartedServer } from './support.ts';

export const DESKTOP_LIGHT = { viewport: { width: 1440, height: 900 }, colorScheme: 'light' } as const;
export const PHONE_DARK = { viewport: { width: 375, height: 740 }, colorScheme: 'dark' } as const;

export const TENANT_PROJECT = 'storefront';
export const GPU_5_PATH = '/fleet/host?id=00000000-0000-4000-d000-000000000005';

/** Each view, with a pattern that its text matches on the demo fleet. `tenant` is absent if a tenant may not open it. */
export const VIEWS: Record<string, { path: string; admin: RegExp; tenant?: RegExp }> = {
  overview: { path: '/', admin: /32 of 56.*more would fit.*north.*finetune-1/s, tenant: /Quota of 400.*ranker/s },
  fleet: { path: '/fleet', admin: /26 hosts.*zone north.*Cordoned/s },
  host: { path: GPU_5_PATH, admin: /gpu-5-numa0.*gpu-5-gpu0.*pretrain-\d\s+gpus/s },
  consumers: { path: '/consumers', admin: /etl-1.*analytics/s, tenant: /25 consumers.*frontend-1/s },
  consumer: { path: '/consumers/detail?id=search', admin: /gpus.*gpu-\d-gpu\d/s, tenant: /gpus.*gpu-\d-gpu\d/s },
  queues: {
    path: '/queues',
    admin: /entitled to 50%.*Eviction.*Reservation.*4 waiting items/s,
    tenant: /1 waiting item.*ranker.*Preemption/s,
  },
  candidates: {
    path: '/request',
    admin: /Best host.*Candidates.*compute-1-numa0/s,
    tenant: /Filter steps.*\d+ hosts/s,
  },
  'nearest-miss': {
    path: '/request?request=resources=VCPU:64,PGPU:1',
    admin: /at best, "gpu-1-numa0" has 48/,
    tenant: /fail on 64 VCPU/,
  },
  drain: { path: '/moves?objective=drain&argument=compute-12', admin: /\d → 0.*Before and after.*Stage 1.*runner-1/s },
  rebalance: {
    path: '/moves?objective=defragment&argument=resources=VCPU:32',
    admin: /Copies that fit.*Before and after.*Start stage 1/s,
  },
  policies: { path: '/policies', admin: /analytics.*stack.*storefront.*version 2/s },
  policy: { path: '/policies?name=storefront', admin: /Current.*max-consumers.*Roll back/s },
  usage: { path: '/usage', admin: /storefront.*analytics/s, tenant: /storefront\s+100%/ },
  history: { path: '/history', admin: /compute-12.*cordonReason/s, tenant: /ranker.*enqueue/s },
};

/** Navigates as a link does, without loading the page again. */
export async function showView(page: Page, path: string): Promise<void> {
  await page.evaluate((url) => (globalThis as any).history.pushState(null, '', url), `/console${path}`);
}

export async function createTenantToken(server: StartedServer): Promise<{ secret: string; token: { id: string } }> {
  const input = `{ name: "tenant", role: MEMBER, projectId: "${TENANT_PROJECT}" }`;
  return (await server.execute(`mutation { createToken(input: ${input}) { secret token { id } } }`)).createToken;
}

const HOSTS_PER_RACK = 40;
const ZONE_COUNT = 4;

function formatUuid(kind: number, index: number): string {
  return `0000000${kind}-0000-4000-8000-${String(index).padStart(12, '0')}`;
}

/** Adds `hostCount` hosts in racks and zones. Every `claimInterval`th host gets a consumer, of varying size. */
export async function addHosts(server: StartedServer, hostCount: number, claimInterval: number): Promise<void> {
  const indexes = Array.from({ length: hostCount }, (_, index) => index);
  const getRack = (index: number) => Math.floor(index / HOSTS_PER_RACK);
  const trees = indexes.map((index) => ({
    id: formatUuid(1, index),
    name: `node-${index}`,
    aggregates: [formatUuid(2, getRack(index)), formatUuid(3, getRack(index) % ZONE_COUNT)],
    inventories: [{ resourceClass: 'VCPU', total: 64 }],
    cordonReason: getRack(index) % 97 === 13 ? 'Power maintenance' : null,
  }));
  const aggregates = [
    ...indexes.slice(0, ZONE_COUNT).map((zone) => ({ id: formatUuid(3, zone), zone: `hall-${zone + 1}` })),
    ...Array.from(new Set(indexes.map(getRack)), (rack) => ({
      id: formatUuid(2, rack),
      metadata: [{ key: 'rack', value: String(100 + rack) }],
    })),
  ];
  const claims = indexes
    .filter((index) => index % claimInterval === 0 && trees[index]!.cordonReason === null)
    .map((index) => {
      const amount = Math.min(64, 1 + ((getRack(index) * 13) % 50) + ((index * index) % 23));
      return {
        consumer: { id: `vm-${index}`, projectId: `project-${index % 11}`, userId: 'user' },
        allocations: [{ providerId: formatUuid(1, index), resources: [{ resourceClass: 'VCPU', amount }] }],
      };
    });
  const sendMutation = (name: string, input: object) =>
    server.execute(
      `mutation($input: ${name[0]!.toUpperCase()}${name.slice(1)}Input!) { ${name}(input: $input) { errors { message } } }`,
      { input },
    );
  await Promise.all(aggregates.map((aggregate) => sendMutation('setAggregate', aggregate)));
  await sendMutation('syncProviderTrees', { trees });
  await sendMutation('claim', { claims });
}
