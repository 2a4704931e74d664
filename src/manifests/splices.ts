/** The smallest changes of text that add, replace or remove one value, in the style of its surroundings. */

import { isScalar, stringify, type ParsedNode, type ScalarTag, type YAMLMap } from 'yaml';
import { isObject, type JsonObject } from '../rules/job/job.js';
import { unicodeEscape } from '../rules/job/text.js';
import { readUnquoted } from './dialect.js';

export type MapPair = YAMLMap.Parsed['items'][number];
export type Home = { map: YAMLMap.Parsed; pair: MapPair };

/** JSON, which is also YAML once the characters that YAML forbids or folds are escaped. */
function toJson(value: unknown, step?: string): string {
  return JSON.stringify(value, null, step).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, unicodeEscape);
}

/** Leaves text bare only where every YAML dialect reads it as that text. */
const TEXT: ScalarTag = {
  tag: 'tag:yaml.org,2002:str',
  default: true,
  identify: (value) => typeof value === 'string',
  resolve: (text) => text,
  stringify: ({ value }) =>
    /^[a-z][\w./-]*$/i.test(String(value)) && readUnquoted(String(value)) === value ? String(value) : toJson(value),
};

export const isFilledMap = (value: unknown): value is JsonObject => isObject(value) && Object.keys(value).length > 0;

/** Where a node's own text ends. The parser counts trailing comments and blank lines into a block collection. */
function endOf(node: ParsedNode | MapPair): number {
  if ('key' in node) return endOf(node.value ?? node.key);
  return 'items' in node && !node.flow ? endOf(node.items.at(-1) as ParsedNode | MapPair) : node.range[1];
}

export interface Splicer {
  /** `last` is the last pair of the map that stays. */
  append(map: YAMLMap.Parsed, last: MapPair | undefined, pairs: JsonObject): void;
  /** Comments stay, even one on the line of the removed pair. */
  remove(home: Home): void;
  /** For an alias, a scalar or an empty map. */
  replace(node: ParsedNode, value: unknown, home?: Home): void;
  result(): string;
}

export function createSplicer(text: string): Splicer {
  const step = /^(?:\{|\w+:)[ ]*\n([ \t]+)["\w]/m.exec(text)?.[1] ?? '  ';
  const splices: { start: number; end: number; insert: string; depth: number }[] = [];
  const splice = (start: number, end: number, insert = ''): void =>
    void splices.push({ start, end, insert, depth: insert.search(/\S/) });
  const leftOf = (offset: number): string => text.slice(text.slice(0, offset).lastIndexOf('\n') + 1, offset);
  const indentOf = ({ key }: MapPair): string => leftOf(key.range[0]).replace(/\S/g, ' ');
  const startsLine = ({ key }: MapPair): boolean => leftOf(key.range[0]).trim() === '';
  const nextLine = (offset: number): number => text.indexOf('\n', offset - 1) + 1;

  /** Spread over lines if the pair `beside` it has a line to itself. */
  function flow(value: unknown, beside?: MapPair): string {
    const json = toJson(value, step);
    if (beside && startsLine(beside)) return json.replaceAll('\n', `\n${indentOf(beside)}`);
    return json.replace(/,\n\s*/g, ', ').replace(/\n\s*/g, '');
  }

  function addBlock(after: number, pairs: JsonObject, indent: string): void {
    const block = stringify(pairs, {
      indent: step.length,
      aliasDuplicateObjects: false,
      customTags: (tags) => [TEXT, ...tags],
    });
    splice(nextLine(after), nextLine(after), block.replace(/^(?=.)/gm, indent));
  }

  return {
    append(map, last, pairs) {
      if (!map.flow) return addBlock(endOf(map), pairs, indentOf(map.items[0] as MapPair));
      const gap = last && startsLine(last) ? `,\n${indentOf(last)}` : ', ';
      const added = Object.entries(pairs).map(([key, value]) => `${toJson(key)}: ${flow(value, last)}`);
      const at = last ? endOf(last) : map.range[0] + 1;
      splice(at, at, (last ? gap : '') + added.join(gap));
    },
    remove({ map, pair }) {
      const [start, end] = [pair.key.range[0], endOf(pair)];
      const following = (map.flow ? /^\s*,\s*/ : /^[ \t]*/).exec(text.slice(end))?.[0].length ?? 0;
      const previous = map.items[map.items.indexOf(pair) - 1];
      if (map.flow && !following && previous && !text.slice(endOf(previous), start).includes('#')) {
        splice(endOf(previous), end);
      } else if (!map.flow && startsLine(pair) && !text.slice(end, nextLine(end)).includes('#')) {
        splice(start - indentOf(pair).length, nextLine(end));
      } else splice(start, end + following);
    },
    replace(node, value, home) {
      const [start, end] = node.range;
      if (!home) return splice(start, end, flow(value));
      const { map, pair } = home;
      // Blanks after the colon go with the value, and an empty value sits right against its comment.
      const from = start - (/(?<=:)[ \t]+$/.exec(text.slice(pair.key.range[0], start))?.[0].length ?? 0);
      const tail = isScalar(node) && start === end && text[end] === '#' ? ' ' : '';
      if (map.flow || !isFilledMap(value))
        return splice(from, end, ` ${flow(value, map.flow ? pair : undefined)}${tail}`);
      splice(from, end, tail);
      addBlock(end, value, indentOf(pair) + step);
    },
    result() {
      // Where two maps end at one place, the inner one gets its lines first.
      splices.sort((a, b) => a.start - b.start || a.end - b.end || b.depth - a.depth);
      let [spliced, done] = ['', 0];
      for (const { start, end, insert } of splices) {
        spliced += text.slice(done, start) + insert;
        done = Math.max(done, end);
      }
      return spliced + text.slice(done);
    },
  };
}
