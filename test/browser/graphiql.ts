// Drives Chromium from the token that `npm start` prints to results in GraphiQL.
// Run: node test/browser/graphiql.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import type { Page } from 'playwright-core';
import { EXAMPLES } from '../../src/graphql/graphiql/examples.ts';
import { createTemporaryDirectory } from '../support/processes.ts';
import { launchChromium, openPage, runNpmStart } from './support.ts';

async function withGraphiQL(args: string[], use: (page: Page) => Promise<void>) {
  await using server = await runNpmStart(...args);
  await using browser = await launchChromium();
  const { page, failures } = await openPage(browser, server.origin, { viewport: { width: 1500, height: 720 } });
  page.setDefaultTimeout(60_000);
  await page.goto(`${server.origin}/graphql#token=${server.adminToken}`);
  await use(page);
  assert.ok(!page.url().includes('token'), 'the token is removed from the URL');
  assert.deepEqual(failures, []);
}

async function runTab(page: Page, name: string, expected: string) {
  await page.getByRole('tab').filter({ hasText: name }).click();
  await page.locator('.graphiql-query-editor').getByText(name, { exact: true }).waitFor();
  // GraphiQL updates the tab's operation on a debounce timer, which fires before this later, longer one.
  await page.evaluate('new Promise((resolve) => setTimeout(resolve, 700))');
  await page.locator('.graphiql-execute-button').click();
  const result = page.locator('.graphiql-response');
  await result
    .getByText(expected)
    .first()
    .waitFor()
    .catch(async () => assert.fail(`${name} returned ${await result.innerText()}`));
}

test('a first start leads to a result, also after a reload', () =>
  withGraphiQL(['--data-dir', createTemporaryDirectory()], async (page) => {
    await runTab(page, 'TwoDisks', '"candidates"');
    await page.reload();
    await runTab(page, 'Dashboard', '"fleetUsage"');
    assert.equal(await page.getByRole('tab').count(), EXAMPLES.length);
  }));

test('each tab of the demo gives its result at one click', () =>
  withGraphiQL(['--demo'], async (page) => {
    const expected = {
      TwoDisks: 'storage-east',
      GpusByNuma: 'gpu-2-numa0',
      Claim: 'compute-1',
      AtLeast2Gpus: 'metal-2',
      WhyNoHost: '"summary"',
      Policy: '"winner"',
      Batch: 'example-job-1',
      FairQueue: 'metal-',
      LiveMigration: '"destination"',
      Drain: '"unplaced"',
      Rebalance: '"objectiveBefore"',
      RackFailure: '"unplacedCount"',
      OneRack: '"placements"',
      Dashboard: '"capacity"',
      Watch: 'compute-12',
    };
    assert.equal(Object.keys(expected).length, EXAMPLES.length);
    for (const [name, text] of Object.entries(expected)) {
      await runTab(page, name, text);
    }
  }));
