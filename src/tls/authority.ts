import { CLOCK_SKEW_MS, DAY_MS } from './issue.js';
import { faultOf, parseCertificate } from './pem.js';
import type { KeyPair } from './source.js';

export const CA_LIFETIME_MS = 3650 * DAY_MS;
export const LEAF_LIFETIME_MS = DAY_MS;

/** What the replicas share. This is the stored format: a change that an older reader could misread needs a new version. */
export interface Authority {
  version: 1;
  signer: KeyPair;
  /** Earlier CAs, without their keys. Each stays trusted until the last leaf that it can have signed has expired. */
  retired: { cert: string; until: string }[];
  /** Every replica replaces its leaf when this changes. */
  generation: number;
}

function isRetired(entry: Partial<Authority['retired'][number]> | null): boolean {
  return typeof entry?.cert === 'string' && !!parseCertificate(entry.cert) && Date.parse(entry.until ?? '') > 0;
}

/** Undefined if the text is damaged. Throws for a later format, which is not damage and must not be overwritten. */
export function parseAuthority(text: string): Authority | undefined {
  let stored: Partial<Authority>;
  try {
    stored = (JSON.parse(text) as Partial<Authority> | null) ?? {};
  } catch {
    return undefined;
  }
  const { version = 0, signer, retired, generation } = stored;
  if (version > 1) {
    throw new Error(`the CA is stored in format ${version}, by a newer jobgate: upgrade, or delete the Secret`);
  }
  if (version !== 1 || !signer || faultOf(signer) || typeof generation !== 'number') return undefined;
  return Array.isArray(retired) && retired.every(isRetired) ? { version, signer, retired, generation } : undefined;
}

function retire(certs: readonly string[], nowMs: number): Authority['retired'] {
  const until = new Date(nowMs + LEAF_LIFETIME_MS + CLOCK_SKEW_MS).toISOString();
  return [...new Set(certs)].map((cert) => ({ cert, until }));
}

/** `stillTrusted` holds the CAs of a lost Secret, whose leaves other replicas may still be serving. */
export function founded(signer: KeyPair, stillTrusted: readonly string[], nowMs: number): Authority {
  return { version: 1, signer, retired: retire(stillTrusted, nowMs), generation: 1 };
}

export function rotated(authority: Authority, signer: KeyPair, nowMs: number): Authority {
  return { ...authority, signer, retired: [...authority.retired, ...retire([authority.signer.cert], nowMs)] };
}

/** The same object if there is nothing to drop. */
export function pruned(authority: Authority, nowMs: number): Authority {
  const retired = authority.retired.filter(({ until }) => nowMs < Date.parse(until));
  return retired.length === authority.retired.length ? authority : { ...authority, retired };
}

/** It depends on the stored state alone, not on a clock, so that every replica publishes the same bytes. */
export function trustedBy({ signer, retired }: Authority): string[] {
  return [signer.cert, ...retired.map(({ cert }) => cert)];
}
