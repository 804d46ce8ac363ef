import { readFile } from 'node:fs/promises';
import * as http from 'node:http';
import * as https from 'node:https';
import { text as readStreamText } from 'node:stream/consumers';
import pRetry from 'p-retry';
import { z } from 'zod';
import { VERSION_HEADER, VERSION_RANGE } from '../../rest/versions.ts';
import { CliError, EXIT_CODES } from '../exit.ts';

export interface PlacementOptions {
  readonly url: string;
  readonly token: string;
  /** The environment variable that error messages name for `token`. */
  readonly tokenVariable?: string;
  /** The path of a PEM bundle that replaces the default certificate authorities. */
  readonly cacert?: string | undefined;
}

export interface HttpResponse {
  readonly status: number;
  readonly text: string;
  readonly headers: http.IncomingHttpHeaders;
  readonly latencyMs: number;
}

/** The first microversion that returns consumer generations. */
const MIN_MINOR_VERSION = 28;
const RETRY_OPTIONS = { retries: 3, minTimeout: 250 };
const TIMEOUT_MS = 120_000;

export class SourceChangedError extends Error {
  constructor(change: string) {
    super(
      `Placement changed while it was being read (${change}). Nothing was imported. Stop its writers, and try again.`,
    );
  }
}

const versionDocument = z.object({ versions: z.tuple([z.object({ max_version: z.string().regex(/^1\.\d+$/) })]) });

function parseMinorVersion(version: string): number {
  return Number(version.slice('1.'.length));
}

function createStatusError(url: string, { status, text }: HttpResponse): Error {
  return new Error(`${url} answered ${status}: ${JSON.stringify(text.slice(0, 300))}`);
}

async function readCertificates(path: string): Promise<string> {
  const pem = await readFile(path, 'utf8').catch((error: Error) => {
    throw new Error(`Cannot read --cacert or OS_CACERT: ${error.message}`);
  });
  if (pem.includes('CERTIFICATE-----')) return pem;
  throw new Error(`--cacert or OS_CACERT: ${path} contains no PEM certificate`);
}

/** A read-only client of the Placement API, at the highest microversion that both sides support. */
export class PlacementClient {
  #minorVersion = 0;
  readonly #options: PlacementOptions;
  readonly #agent: http.Agent;

  private constructor(options: PlacementOptions, agent: http.Agent) {
    this.#options = options;
    this.#agent = agent;
  }

  static async connect(options: PlacementOptions): Promise<PlacementClient> {
    const agent = /^https:/i.test(options.url)
      ? new https.Agent({ keepAlive: true, ca: options.cacert ? await readCertificates(options.cacert) : undefined })
      : new http.Agent({ keepAlive: true });
    const client = new PlacementClient(options, agent);
    const [{ max_version: maxVersion }] = (await client.getJson('/', versionDocument)).versions;
    if (parseMinorVersion(maxVersion) < MIN_MINOR_VERSION) {
      throw new Error(
        `Microversion 1.${MIN_MINOR_VERSION} is required, and ${options.url} supports only ${maxVersion}`,
      );
    }
    client.#minorVersion = Math.min(parseMinorVersion(maxVersion), parseMinorVersion(VERSION_RANGE.max_version));
    return client;
  }

  get minorVersion(): number {
    return this.#minorVersion;
  }

  async getJson<Schema extends z.ZodType>(path: string, schema: Schema): Promise<z.output<Schema>> {
    const url = this.#options.url + path;
    const response = await pRetry(async () => {
      const attempt = await this.#sendRequest(url, this.#minorVersion);
      if (attempt.status >= 500 || attempt.status === 429) throw createStatusError(url, attempt);
      return attempt;
    }, RETRY_OPTIONS);
    this.#checkAuthorized(url, response);
    if (response.status === 404 && path.startsWith('/resource_providers/')) {
      throw new SourceChangedError(`${path} was deleted`);
    }
    if (response.status !== 200) throw createStatusError(url, response);
    try {
      return schema.parse(JSON.parse(response.text));
    } catch (error) {
      const reason = error instanceof z.ZodError ? z.prettifyError(error) : 'it is not JSON';
      throw new Error(`The response from ${url} is invalid: ${reason}`);
    }
  }

  /** Returns any response but 401 and 403, without retrying. */
  async getResponse(path: string, minorVersion: number): Promise<HttpResponse> {
    const url = this.#options.url + path;
    const response = await this.#sendRequest(url, minorVersion);
    this.#checkAuthorized(this.#options.url, response);
    return response;
  }

  #checkAuthorized(url: string, { status }: HttpResponse): void {
    if (status !== 401 && status !== 403) return;
    const { tokenVariable = 'OS_TOKEN' } = this.#options;
    const hint = `Set ${tokenVariable} to an admin's unexpired token, as from "openstack token issue -f value -c id"`;
    throw new CliError(EXIT_CODES.unauthorized, `${url} answered ${status}. ${hint}`);
  }

  /** Does not follow redirects, which would send the token to another host. */
  async #sendRequest(url: string, minorVersion: number): Promise<HttpResponse> {
    const headers = { 'x-auth-token': this.#options.token, [VERSION_HEADER]: `placement 1.${minorVersion}` };
    const transport = this.#agent instanceof https.Agent ? https : http;
    const startTime = performance.now();
    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        const request = transport.get(url, { agent: this.#agent, headers, timeout: TIMEOUT_MS }, resolve);
        request.on('error', reject).on('timeout', () => request.destroy(new Error(`timeout after ${TIMEOUT_MS} ms`)));
      });
      const text = await readStreamText(response);
      const latencyMs = performance.now() - startTime;
      return { status: response.statusCode ?? 0, headers: response.headers, text, latencyMs };
    } catch (error) {
      const { message, code = '' } = error as NodeJS.ErrnoException;
      const hint = /CERT|SIGNATURE/.test(code) ? '. Set OS_CACERT to the certificate of its authority' : '';
      throw new CliError(EXIT_CODES.unavailable, `Cannot read ${url}: ${message || code}${hint}`);
    }
  }
}
