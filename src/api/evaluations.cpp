#include "api/openai/job_request.h"
#include "api/routes.h"
#include "eval/evaluation.h"

namespace giveway::api {
namespace {

constexpr std::size_t kMostCandidates = 16;

eval::EvaluationRequest read_evaluation_request(const Context& context, const Fields& body) {
  eval::EvaluationRequest request;
  request.sources.push_back(jobs::source_of(context.base.store(), body.required_string("file")));
  for (const std::string& id : read_more_files(body, "more_files"))
    request.sources.push_back(jobs::source_of(context.base.store(), id));
  const Json* models = body.array("models");
  if (!models || models->empty() || models->size() > kMostCandidates || !std::ranges::all_of(*models, &Json::is_string))
    body.reject("models", fmt::format("must be an array of 1 to {} names", kMostCandidates));
  for (const Json& model : *models) request.adapters.push_back(context.names.resolve(model.get<std::string>()).adapter);
  request.rows = read_row_options(body);
  if (const std::optional<double> fraction = read_holdout(body)) {
    const std::optional<std::int64_t> seed = body.wide_integer("seed");
    if (!seed) body.reject("holdout", "needs the 'seed' of the job that held the rows out");
    request.holdout = {*fraction, *seed};
  }
  request.parse_special = body.boolean("parse_special").value_or(false);
  request.wrong_rows = body.integer("show_wrong", 0);
  request.all_rows = body.boolean("all_rows").value_or(false);
  return request;
}

Json row_object(const eval::RowResult& row) {
  return {{"filename", row.filename},       {"line", row.line},        {"question", row.question},
          {"expected", row.reply.expected}, {"reply", row.reply.text}, {"exact", row.exact},
          {"matches", row.reply.matches}};
}

Json evaluate(const Context& context, const Fields& body, const std::function<void()>& between) {
  const eval::EvaluationRequest request = read_evaluation_request(context, body);
  const eval::Evaluation evaluation =
      eval::evaluate(context.engine, context.base, context.job_context.pacing, request, between);
  ++context.side_tasks.evaluations;
  Json results = Json::array();
  for (std::size_t i = 0; i < request.adapters.size(); ++i) {
    const eval::ModelResult& model = evaluation.models[i];
    const train::Score& score = model.score;
    Json rows = Json::array();
    for (const eval::RowResult& row : model.rows) rows.push_back(row_object(row));
    results.push_back(
        {{"model", body.json().at("models")[i]},
         {"adapter", or_null(request.adapters[i])},
         {"loss", score.tokens.mean()},
         {"exact_match", static_cast<double>(score.exact) / score.rows},
         {"exact_rows", score.exact},
         {"matching_rows", or_null(model.matches)},
         {"preference_loss", train::takes_pairs(evaluation.objective) ? Json(score.preference.mean()) : Json()},
         {"replies", std::move(rows)}});
  }
  return {{"object", "evaluation"},
          {"file", body.required_string("file")},
          {"rows", evaluation.rows},
          {"warnings", evaluation.warnings},
          {"results", std::move(results)}};
}

}  // namespace

void add_evaluations(http::Router& router, const Context& context) {
  router.add("POST", "/v1/evaluations",
             side_task_route(context.side_tasks, std::bind_front(evaluate, std::cref(context))));
}

}  // namespace giveway::api
