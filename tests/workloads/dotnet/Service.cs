// An ASP.NET Core service on loopback, and clients that keep it busy. It prints "ready" once it has
// answered, and ends in good order on SIGTERM.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net.Http;
using System.Net.Http.Json;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.Caching.Memory;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace Service;

public record Item(string Code, int Count, decimal Price);
public record Quote(Guid Id, DateTime Made, Dictionary<string, decimal> Totals);

public class Prices {
    static readonly Regex family = new(@"^([a-z]+)-\d+$", RegexOptions.Compiled);
    readonly IMemoryCache cache;

    public Prices(IMemoryCache cache) => this.cache = cache;

    public List<Item> Stock(int shelf) => cache.GetOrCreate(shelf, _ =>
        Enumerable.Range(0, 40).Select(n => new Item($"{(char)('a' + n % 7)}-{n}", n, n * 1.25m)).ToList());

    public async Task<Quote> QuoteAsync(List<Item> items) {
        await Task.Yield();
        var totals = items.GroupBy(item => family.Match(item.Code).Groups[1].Value)
            .OrderBy(group => group.Key)
            .ToDictionary(group => group.Key, group => group.Sum(item => item.Count * item.Price));
        return new Quote(Guid.NewGuid(), DateTime.UtcNow, totals);
    }
}

[ApiController]
public class QuotesController : ControllerBase {
    [HttpPost("/quotes")]
    public Task<Quote> Post([FromServices] Prices prices, List<Item> items) => prices.QuoteAsync(items);
}

static class Program {
    static async Task Shop(HttpClient client, int round) {
        var items = await client.GetFromJsonAsync<List<Item>>("/stock/" + round % 50);
        using var answer = await client.PostAsJsonAsync("/quotes", items);
        await answer.EnsureSuccessStatusCode().Content.ReadFromJsonAsync<Quote>();
        if (round % 8 == 0) (await client.GetAsync("/fault")).Dispose();
    }

    static async Task Main() {
        var builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        builder.Services.AddMemoryCache().AddSingleton<Prices>().AddControllers();
        var app = builder.Build();
        app.Urls.Add("http://127.0.0.1:0");
        app.MapGet("/stock/{shelf:int}", (int shelf, Prices prices) => prices.Stock(shelf));
        app.MapGet("/fault", () => int.Parse("none"));
        app.MapControllers();
        await app.StartAsync();

        var client = new HttpClient(new HttpClientHandler { UseProxy = false }) {
            BaseAddress = new Uri(app.Urls.First()),
        };
        await Shop(client, 0);
        Console.WriteLine("ready");
        for (int customer = 0; customer < 4; customer++)
            _ = Task.Run(async () => {
                for (int round = 0; ; round++) await Shop(client, round);
            });
        await app.WaitForShutdownAsync();
    }
}
