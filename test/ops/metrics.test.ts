import { spawnSync } from 'node:child_process';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { buildClaim, buildConsumer, getProviderId, useBerth } from '../support/berth.ts';

const hasPromtool = !spawnSync('promtool', ['--version']).error;

describe('/metrics', () => {
  let clockOffsetMs = 0;
  const berth = useBerth({ store: { now: () => Date.now() + clockOffsetMs } });
  const scrapeText = async () => (await berth.fetch('/metrics')).text();
  const scrapeMetrics = async (): Promise<Record<string, number>> =>
    Object.fromEntries(
      [...(await scrapeText()).matchAll(/^([^#].*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]),
    );
  const enqueueItem = (...queues: string[]) =>
    berth.mutateOrThrow('enqueue', {
      items: queues.map((queue, index) => ({
        queue,
        consumer: buildConsumer(`item${index}`),
        request: { query: 'resources=VCPU:1' },
      })),
    });

  it('starts its counters at 0', async () => {
    const metrics = await scrapeMetrics();
    for (const reason of ['UNAVAILABLE', 'INTERNAL_SERVER_ERROR', 'NO_VALID_HOST', 'UNAUTHENTICATED', 'SLOW_READER']) {
      expect(metrics[`berth_refusals_total{reason="${reason}"}`], reason).toBe(0);
    }
    expect(metrics).toMatchObject({ berth_commit_group_size_count: 0, berth_queue_wait_seconds_count: 0 });
  });

  it('counts requests, refusals, commits and usage, through both APIs', async () => {
    await berth.syncTrees('cn1..2{VCPU:8}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { cn1: 'VCPU:3' })] });
    await berth.mutate('claim', { claims: [buildClaim('big', { cn1: 'VCPU:8' })] });
    await berth.graphql('query Chosen { byCaller: tokens { nodes { id } } }', {}, await berth.createToken('reader'));
    await berth.graphql('{ caller { name } }', {}, 'wrong');
    await berth.rest('DELETE', `/resource_providers/${getProviderId('cn1')}`);
    await berth.fetch('/chosen-by-caller');
    expect(await scrapeMetrics()).toMatchObject({
      'berth_request_duration_seconds_count{operation="claim"}': 2,
      'berth_request_duration_seconds_count{operation="tokens"}': 1,
      'berth_refusals_total{reason="CAPACITY_EXCEEDED"}': 1,
      'berth_refusals_total{reason="FORBIDDEN"}': 1,
      'berth_refusals_total{reason="UNAUTHENTICATED"}': 1,
      'berth_refusals_total{reason="IN_USE"}': 1,
      'berth_resource_capacity{resource_class="VCPU"}': 16,
      'berth_resource_used{resource_class="VCPU"}': 3,
      berth_commit_group_size_count: 3,
      berth_log_lag_entries: 0,
      berth_open_requests: 1,
      berth_providers: 2,
      berth_ready: 1,
    });
    expect(await scrapeText()).toMatch(/operation="DELETE \/resource_providers\/:\w+"/);
    expect(await scrapeText()).not.toMatch(new RegExp(`chosen|byCaller|${getProviderId('cn1')}`, 'i'));
  });

  it('shows how long queue items wait', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await enqueueItem('ci', 'ci');
    clockOffsetMs += 100_000;
    const waiting = await scrapeMetrics();
    expect(waiting).toMatchObject({
      'berth_queue_waiting_items{queue="ci"}': 1,
      'berth_queue_granted_items{queue="ci"}': 1,
    });
    expect(waiting['berth_queue_longest_wait_seconds{queue="ci"}']).toBeGreaterThanOrEqual(100);
    await berth.syncTrees('cn{VCPU:2}');
    expect(await scrapeMetrics()).toMatchObject({
      'berth_queue_longest_wait_seconds{queue="ci"}': 0,
      'berth_queue_wait_seconds_bucket{le="60"}': 1,
      berth_queue_wait_seconds_count: 2,
    });
  });

  it('has a bounded number of series, whose sums stay right', async () => {
    const indexes = Array.from({ length: LIMITS.metricLabelValues + 50 }, (_, index) => index);
    await berth.syncTrees(`cn{SRIOV_NET_VF:5,${indexes.map((index) => `CUSTOM_C${index}:2`)}}`);
    await enqueueItem(...indexes.map((index) => `queue${index}`));
    const series = Object.entries(await scrapeMetrics());
    for (const [name, sum] of [
      ['berth_resource_capacity', 5 + 2 * indexes.length],
      ['berth_queue_waiting_items', indexes.length],
    ] as const) {
      const values = series.filter(([key]) => key.startsWith(name)).map(([, value]) => value);
      expect(values).toHaveLength(LIMITS.metricLabelValues + 1);
      expect(values.reduce((a, b) => a + b)).toBe(sum);
    }
    expect(series).toContainEqual(['berth_resource_capacity{resource_class="SRIOV_NET_VF"}', 5]);
  });

  it.runIf(hasPromtool)('passes promtool, whatever a queue is called', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await enqueueItem('a "quoted" \\ name', 'two\nlines', '(others)', '__proto__');
    const { status, stdout, stderr } = spawnSync('promtool', ['check', 'metrics'], {
      input: await scrapeText(),
      encoding: 'utf8',
    });
    expect({ status, output: stdout + stderr }).toEqual({ status: 0, output: '' });
  });

  it('still answers a known scraper while tokens cannot be checked', async () => {
    const [known, unseen] = [await berth.createToken('reader'), await berth.createToken('reader')];
    const getStatus = async (token: string) => (await berth.fetch('/metrics', { token })).status;
    await getStatus(known);
    const outage = vi.spyOn(berth.store, 'waitForLogHead').mockRejectedValue(new UnavailableError('away'));
    onTestFinished(() => outage.mockRestore());
    expect([await getStatus(known), await getStatus(unseen)]).toEqual([200, 503]);
  });

  it('requires a fleet-scoped reader', async () => {
    const tokens = [
      null,
      await berth.createToken('member', 'a'),
      await berth.createToken('reader', 'a'),
      await berth.createToken('reader'),
    ];
    const replies = await Promise.all(tokens.map((token) => berth.fetch('/metrics', { token })));
    expect(replies.map(({ status }) => status)).toEqual([401, 403, 403, 200]);
  });
});
