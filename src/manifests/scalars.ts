/**
 * Unquoted scalars as kubectl reads them. Its dialect is neither YAML 1.1 nor 1.2, so no schema of the `yaml` package
 * fits: `0555` and `0o555` are both octal, `yes` is true, `089` is 89, and `1:30` and dates are text.
 */

export type ScalarValue = string | number | boolean | null;

function spellings(value: ScalarValue, words: string): [string, ScalarValue][] {
  return words.split(' ').map((word) => [word, value]);
}

const WORDS = new Map([
  ...spellings(true, 'y Y yes Yes YES true True TRUE on On ON'),
  ...spellings(false, 'n N no No NO false False FALSE off Off OFF'),
  ...spellings(null, ' ~ null Null NULL'),
  ...spellings(NaN, '.nan .NaN .NAN'),
  ...spellings(Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'),
  ...spellings(-Infinity, '-.inf -.Inf -.INF'),
]);

const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+)$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

function readNumber(digits: string): number | undefined {
  const [, sign, body] = INTEGER.exec(digits.replace(/^0b([-+])/, (_, mark: string) => `${mark}0b`)) ?? [];
  if (body !== undefined) {
    const size = BigInt(body.replace(/^0(?=\d)/, '0o'));
    const fits = sign === '' ? size < 2n ** 64n : size < 2n ** 63n + (sign === '-' ? 1n : 0n);
    if (fits) return Number(sign === '-' ? -size : size);
  }
  // Adding zero turns -0 into 0.
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) + 0 : undefined;
}

export function readPlainScalar(text: string): ScalarValue {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !FRACTION.test(text)) return text;
  return readNumber(text.replaceAll('_', '')) ?? text;
}

/** Valid in JSON and in YAML, which forbids or folds some characters that JSON leaves bare. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Leaves text bare only where every YAML dialect reads it as that text. */
export function writeString(text: string): string {
  return /^[a-z][\w./-]*$/i.test(text) && readPlainScalar(text) === text ? text : quote(text);
}
