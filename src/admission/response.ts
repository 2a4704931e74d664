import type { PatchOperation } from '../rules/edits/json-patch.js';
import type { StringMap } from '../rules/job/job.js';
import { clip } from '../rules/job/text.js';
import { REVIEW_VERSION } from './review.js';

const REASONS = { 400: 'BadRequest', 403: 'Forbidden', 500: 'InternalError' };

export type Answer =
  | { allowed: true; patch?: PatchOperation[]; warnings?: string[]; audit?: StringMap }
  | { allowed: false; code: keyof typeof REASONS; message: string };

export const ALLOW: Answer = { allowed: true };
export const UNDECIDED = {
  allowed: false,
  code: 500,
  message: 'jobgate could not decide. Its log has the cause, and `jobgate doctor` the remedy',
} as const;

const MAX_WARNINGS = 10;
/** The API server drops a warning with a control character, and cuts all of them short if together they are long. */
const MAX_WARNING_LENGTH = 1500;

function responseOf(uid: string, answer: Answer): object {
  if (!answer.allowed) {
    return {
      uid,
      allowed: false,
      status: { code: answer.code, reason: REASONS[answer.code], message: answer.message },
    };
  }
  const { patch = [], warnings = [], audit } = answer;
  return {
    uid,
    allowed: true,
    patchType: patch.length > 0 ? 'JSONPatch' : undefined,
    patch: patch.length > 0 ? Buffer.from(JSON.stringify(patch)).toString('base64') : undefined,
    warnings:
      warnings.length > 0
        ? warnings
            .slice(0, MAX_WARNINGS)
            .map((warning) => `jobgate: ${clip(warning, MAX_WARNING_LENGTH).replace(/\p{Cc}+/gu, ' ')}`)
        : undefined,
    auditAnnotations: audit,
  };
}

export function reviewOf(uid: string, answer: Answer): object {
  return { apiVersion: REVIEW_VERSION, kind: 'AdmissionReview', response: responseOf(uid, answer) };
}
