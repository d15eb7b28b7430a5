// A report as JSON, which its text and its page are made from. docs/profile.md lists the fields.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/report/job_profile.h"

namespace reprise::cli {

using Document = nlohmann::ordered_json;

template <typename T>
Document or_null(const std::optional<T>& value) {
  return value ? Document(*value) : Document();
}

// Null if there is nothing to divide by.
inline Document ratio(double part, double whole) {
  return whole > 0 ? Document(part / whole) : Document();
}

// Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const Document& json, int indent = -1) {
  return json.dump(indent, ' ', false, Document::error_handler_t::replace);
}

// What the spans show.
void add_trace(const JobProfile& profile, Document& document);
// The job, its goodput, its checkpoints and their cost model.
void add_job(const JobProfile& profile, Document& document);

[[nodiscard]] std::string as_text(const Document& document);

}  // namespace reprise::cli
