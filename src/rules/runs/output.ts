/** What a JobRun keeps of a failed container's output. */

const MAX_LINES = 20;
const MAX_BYTES = 2000;
const MASK = '***';
/** A program may print a part of a value, or wrap it. Any stretch of this length is taken to be one. */
const FRAGMENT_LENGTH = 8;
/** A shorter value, such as `1` or `on`, is masked only where it stands as a word. */
const MIN_LENGTH_WITHIN_WORD = 4;
/** The kubelet shares 12 kB among the messages of a pod's containers, so one of this size may have been cut anywhere. */
const MAYBE_CUT_BYTES = 1000;

/** Colours, and the erasure that grep adds to them. Within a value, they would hide it from the mask but not from a reader. */
// eslint-disable-next-line no-control-regex
const COLOURS = /\u001b\[[\d;]*[mK]/g;

type Span = [from: number, to: number];

/** The forms in which a program is likely to print a value, or the password in a connection string. */
function spellingsOf(value: string): string[] {
  const passwords = [
    ...value.matchAll(/:\/\/[^\s:/@]*:([^\s@/]+)@|(?:password|pwd)["' ]{0,2}[=:]["' ]{0,2}([^\s"'&;]+)/gi),
  ];
  const parts = [...value.split(/[\r\n]+/), ...passwords.map(([, inUrl, assigned]) => inUrl ?? assigned ?? '')];
  // Within a longer text, such as `user:password`, base64 spells a value in one of three ways.
  const offsets = value.length < FRAGMENT_LENGTH ? [0] : [0, 1, 2];
  const encoded = [
    ...offsets.map((offset) => Buffer.from(value).subarray(offset).toString('base64')),
    encodeURIComponent(value),
    JSON.stringify(value).slice(1, -1),
  ];
  return [...parts, ...encoded].map((part) => part.trim()).filter((part) => part !== '');
}

function wholeIn(text: string, secret: string): Span[] {
  const isBoundary = (index: number): boolean =>
    secret.length >= MIN_LENGTH_WITHIN_WORD || !/\w/.test(text[index] ?? '');
  const spans: Span[] = [];
  for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1))
    if (isBoundary(at - 1) && isBoundary(at + secret.length)) spans.push([at, at + secret.length]);
  return spans;
}

/** One pass over the secrets, which may be far longer than the text. */
function fragmentsIn(text: string, secrets: readonly string[]): Span[] {
  const windows = Array.from({ length: text.length - FRAGMENT_LENGTH + 1 }, (_, at) =>
    text.slice(at, at + FRAGMENT_LENGTH),
  );
  const unmatched = new Set(windows);
  for (const secret of secrets)
    for (let at = 0; at + FRAGMENT_LENGTH <= secret.length; at++)
      unmatched.delete(secret.slice(at, at + FRAGMENT_LENGTH));
  return windows.flatMap((window, at): Span[] => (unmatched.has(window) ? [] : [[at, at + FRAGMENT_LENGTH]]));
}

/** What a cut has left of a secret at either end of the text, where that is too short for a fragment. */
function remainsIn(text: string, secrets: readonly string[]): Span[] {
  // A cut within a character leaves replacement characters.
  const [start, end] = [text.search(/[^\ufffd]|$/), text.replace(/\ufffd{1,3}$/, '').length];
  const spans: Span[] = [];
  for (let length = 1; length < FRAGMENT_LENGTH; length++) {
    const [head, tail] = [text.slice(start, start + length), text.slice(end - length, end)];
    if (secrets.some((secret) => secret.endsWith(head))) spans.push([start, start + length]);
    if (secrets.some((secret) => secret.startsWith(tail))) spans.push([end - length, end]);
  }
  return spans;
}

function masked(output: string, values: readonly string[]): string {
  const text = output.replace(COLOURS, '');
  const secrets = [...new Set(values.flatMap(spellingsOf))];
  const spans = [
    ...secrets.flatMap((secret) => (secret.length < FRAGMENT_LENGTH ? wholeIn(text, secret) : [])),
    ...fragmentsIn(text, secrets),
    ...(Buffer.byteLength(output) >= MAYBE_CUT_BYTES ? remainsIn(text, secrets) : []),
  ];
  const hidden = new Uint8Array(text.length);
  for (const [from, to] of spans) hidden.fill(1, from, to);
  const shown = (unit: string, at: number): string => (!hidden[at] ? unit : hidden[at - 1] ? '' : MASK);
  return text.split('').map(shown).join('').toWellFormed();
}

/** The end of the text, with these values of Secrets masked. It masks first, so that its own cut splits no value. */
export function keptOutput(text: string, values: readonly string[]): string {
  const lines = masked(text, values).trimEnd().split('\n').slice(-MAX_LINES);
  const bytes = Buffer.from(lines.join('\n')).subarray(-MAX_BYTES);
  return bytes.toString().replace(/^\ufffd+/, '');
}
